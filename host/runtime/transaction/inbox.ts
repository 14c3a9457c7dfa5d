// Runs some work once for each key, in a transaction on the user's pool. The key is inserted first,
// so a duplicate waits for the original, and the work's result commits with the work's own writes.

import { Buffer } from "node:buffer";
import { causeOf, Outage, PermanentError } from "../../api/errors.ts";
import type { Pool, Transaction } from "../../api/transaction.ts";
import { formatDuration } from "../../api/units.ts";
import { onAbort } from "../../async/abort.ts";
import { decodeResult, encodeResult, type Result } from "../../message/result.ts";
import type { CallContext } from "../context.ts";
import { type Client, guard } from "./client.ts";
import { connect } from "./connect.ts";
import * as sql from "./inbox_sql.ts";
import type { InboxKey } from "./inbox_sql.ts";
import { sweepSoon } from "./sweep.ts";

/** A key's row, and whether it was written for the same body and by the same sender. */
export interface Committed {
  result: Result;
  sameBody: boolean;
  sameSender: boolean;
}

/** A connection that takes longer than this, in milliseconds, counts as an outage. */
const LONGEST_WAIT = 10_000;

const UNDEFINED_TABLE = "42P01";
const DUPLICATE_TABLE = "42P07";
const IN_FAILED_TRANSACTION = "25P02";

const ENDED_BY_FUNCTION = "The function ended Warren's transaction itself, so what it wrote may " +
  "be only partly committed. Send BEGIN, COMMIT and ROLLBACK as statements of their own, or not at all";

/** Throws what `work` throws, having rolled back, or an `Outage`. */
export async function runOnce(
  pool: Pool,
  key: InboxKey,
  context: CallContext,
  work: (tx: Transaction) => Result | Promise<Result>,
): Promise<Committed> {
  using connection = new Connection(context.signal);
  const earlier = await connection.begin(pool, key, context);
  if (earlier) return earlier;
  const { tx, close } = guard(connection.client);
  try {
    const { reply, publications } = await Promise.try(work, tx).finally(close);
    const result = { reply, publications: [...publications] };
    const [saved] = await connection.end(sql.saveAndCommit(key, encodeResult(result)))
      .catch(explainAborted);
    if (saved.rowCount !== 1) throw new PermanentError(ENDED_BY_FUNCTION);
    sweepSoon(pool);
    return { result, sameBody: true, sameSender: true };
  } catch (thrown) {
    await connection.end("ROLLBACK").catch((error) => {
      if (context.signal.aborted) throw thrown;
      throw new Outage("cut", `The connection to the database was lost: ${causeOf(error)}`);
    });
    throw thrown;
  }
}

/** The key's row, once any transaction that is still writing it has ended. */
export async function lookUp(
  pool: Pool,
  key: InboxKey,
  context: CallContext,
): Promise<Committed | undefined> {
  using connection = new Connection(context.signal);
  const earlier = await connection.begin(pool, key, context);
  if (!earlier) await connection.end("ROLLBACK").catch(() => {});
  return earlier;
}

/** One of the pool's clients. It goes back to the pool only if its transaction is known to be over. */
class Connection implements Disposable {
  readonly #unsubscribe: () => void;
  #client?: Client;
  #state: "busy" | "idle" | "released" = "busy";

  /** When `signal` aborts, the connection is closed, whatever the function is still doing. */
  constructor(signal: AbortSignal) {
    this.#unsubscribe = onAbort(signal, () => this[Symbol.dispose]());
  }

  get client(): Client {
    if (!this.#client) throw new Error("The connection is closed");
    return this.#client;
  }

  /** Leaves a transaction open, unless the key has a row. Waiting costs the call none of its time. */
  async begin(pool: Pool, key: InboxKey, context: CallContext): Promise<Committed | undefined> {
    const [since, timeout] = [performance.now(), context.timeout()];
    const wait = Math.min(LONGEST_WAIT, timeout * 0.75);
    const late = Promise.withResolvers<never>();
    const timer = setTimeout(() => {
      late.reject(new Error(`it is busy, and gave no transaction in ${formatDuration(wait)}`));
    }, wait);
    let row;
    try {
      context.signal.throwIfAborted();
      row = await Promise.race([
        this.#insert(pool, context.name, key, timeout + 1000),
        late.promise,
      ]);
    } catch (error) {
      throw new Outage("down", `The database cannot be used: ${causeOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
    if (performance.now() - since > timeout / 100) context.extend();
    if (!row) return undefined;
    if (row.result === null) throw new PermanentError(ENDED_BY_FUNCTION);
    return {
      result: decodeResult(Buffer.from(row.result, "base64")),
      sameBody: row.digest === key.digest,
      sameSender: row.sender === key.sender,
    };
  }

  /** Runs a text whose last statement ends the transaction. */
  async end(text: string): ReturnType<Client["query"]> {
    const results = await this.client.query(text);
    if (this.#state === "busy") this.#state = "idle";
    return results;
  }

  [Symbol.dispose](): void {
    const [client, idle] = [this.#client, this.#state === "idle"];
    [this.#client, this.#state] = [undefined, "released"];
    this.#unsubscribe();
    if (idle) client?.off("error", ignore);
    client?.release(!idle);
  }

  async #insert(
    pool: Pool,
    name: string,
    key: InboxKey,
    limit: number,
  ): Promise<{ digest: string; sender: string; result: string | null } | undefined> {
    const client = await connect(pool, name);
    if (this.#state === "released") return void client.release();
    // Without a listener, pg throws a lost connection's error where nothing can catch it.
    client.on("error", ignore);
    this.#client = client;
    const begin = sql.begin(key, unsetLimits.get(client) ?? await readUnsetLimits(client), limit);
    const results = await this.client.query(begin).catch(async (error) => {
      if (error.code !== UNDEFINED_TABLE) throw error;
      await this.client.query("ROLLBACK");
      await this.client.query(sql.CREATE).catch((error) => {
        if (error.code === DUPLICATE_TABLE) return;
        throw new Error(`the table warren_inbox is missing, and cannot be made: ${causeOf(error)}`);
      });
      return await this.client.query(begin);
    });
    if (results.at(-1).rowCount === 1) return undefined;
    if ((await this.client.query(sql.replaceExpired(key))).rowCount === 1) return undefined;
    const [{ rows }] = await this.end(sql.readAndEnd(key));
    return rows[0];
  }
}

/** For each connection, those of `LIMITS` that neither its login nor its pool has set. */
const unsetLimits = new WeakMap<Client, string[]>();

async function readUnsetLimits(client: Client): Promise<string[]> {
  const { rows: [values] } = await client.query(sql.READ_LIMITS);
  const unset = sql.LIMITS.filter((name) => values[name] === "0");
  unsetLimits.set(client, unset);
  return unset;
}

function ignore(): void {}

function explainAborted(error: Error & { code?: string }): never {
  if (error.code !== IN_FAILED_TRANSACTION) throw error;
  throw new Error(
    "A query on ctx.tx failed and the function went on, but PostgreSQL had aborted the " +
      "transaction. Let the error through, or roll back to a savepoint",
  );
}
