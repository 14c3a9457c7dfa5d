// The connections to one PostgreSQL database. Nothing outlasts a transaction, so that PgBouncer may
// give each transaction another session.

import pLimit from "p-limit";
import pg from "pg";

/** Values are only ever sent as parameters. */
export type Query = <Row>(sql: string, ...values: unknown[]) => Promise<Row[]>;

/** The database's clock, in milliseconds since 1970. */
export const NOW = "floor(date_part('epoch', clock_timestamp()) * 1000)";

/** Besides the one for heartbeats. */
const CONNECTIONS = 3;
/** How long connecting or a heartbeat may take before the server counts as down, in milliseconds. */
const SILENCE = 3000;
/** How long any other work may take, in milliseconds. */
const TIMEOUT = 30_000;

// The login's defaults may be anything. Stricter isolation would fail transactions that only have to
// wait, and a frozen host must not keep its locks. Every statement here has an index to use, but
// the statistics of a table that fills fast can say otherwise.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL statement_timeout = ${TIMEOUT}; SET LOCAL lock_timeout = 10000;
  SET LOCAL idle_in_transaction_session_timeout = 5000;
  SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
  SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
  SET LOCAL jit = off; SET LOCAL extra_float_digits = 1;`;

const COMMIT_MODES = {
  /** Waits for the disk, and for any standby that the server's own setting waits for. */
  durable: `SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'`,
  unsynced: "SET LOCAL synchronous_commit = off",
};

interface Client {
  query(sql: string, values?: unknown[]): Promise<{ rows: never[] }>;
  release(discard: boolean): void;
  on(event: "error", listener: () => void): void;
  connection: { stream: { destroy(error?: Error): void } };
}

export class Database {
  readonly #pool;
  readonly #clients = new Set<Client>();
  readonly #limit = pLimit(CONNECTIONS);
  #cut = new AbortController();

  constructor(url: string) {
    this.#pool = new pg.Pool({
      connectionString: url,
      fallback_application_name: "warren",
      max: CONNECTIONS + 1,
      connectionTimeoutMillis: SILENCE,
    });
    // A lost connection also fails the work that uses it, which is where it is reported.
    this.#pool.on("error", () => {});
    this.#pool.on("connect", (client: Client) => {
      client.on("error", () => {});
      this.#clients.add(client);
    });
    this.#pool.on("remove", (client: Client) => this.#clients.delete(client));
  }

  /** One statement that only reads. It too needs the settings that a transaction begins with. */
  read<Row>(sql: string, ...values: unknown[]): Promise<Row[]> {
    return this.transaction("unsynced", (query) => query<Row>(sql, ...values));
  }

  transaction<Result>(
    mode: keyof typeof COMMIT_MODES,
    work: (query: Query) => Promise<Result>,
  ): Promise<Result> {
    const { signal } = this.#cut;
    return this.#limit(() => {
      signal.throwIfAborted();
      return this.#withClient(TIMEOUT, (query) => transact(query, COMMIT_MODES[mode], work));
    });
  }

  /** A transaction that waits for no other work, and has little time. Only one may run at once. */
  urgently<Result>(work: (query: Query) => Promise<Result>): Promise<Result> {
    return this.#withClient(SILENCE, (query) => transact(query, COMMIT_MODES.durable, work));
  }

  /** Fails all work that is under way or waiting. Later work connects anew. */
  disconnect(): void {
    this.#cut.abort(new Error("the connection was closed"));
    this.#cut = new AbortController();
    // A silent server would never answer a goodbye.
    for (const { connection } of this.#clients) connection.stream.destroy();
  }

  async close(): Promise<void> {
    const timer = setTimeout(() => this.disconnect(), SILENCE);
    if (!this.#pool.ending) await this.#pool.end();
    clearTimeout(timer);
    this.disconnect();
  }

  async #withClient<Result>(
    timeout: number,
    work: (query: Query) => Promise<Result>,
  ): Promise<Result> {
    const client: Client = await this.#pool.connect();
    const timer = setTimeout(
      () => client.connection.stream.destroy(new Error("it does not answer")),
      timeout,
    );
    let reusable = true;
    try {
      return await work(async (sql, ...values) => (await client.query(sql, values)).rows);
    } catch (error) {
      reusable = sqlStateOf(error) !== undefined &&
        await client.query("ROLLBACK").then(() => true, () => false);
      throw error;
    } finally {
      clearTimeout(timer);
      client.release(!reusable);
    }
  }
}

/** The code with which the server refused a statement. Any other error has none. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? Object(error).code : undefined;
}

async function transact<Result>(
  query: Query,
  commitMode: string,
  work: (query: Query) => Promise<Result>,
): Promise<Result> {
  await query(BEGIN + commitMode);
  const result = await work(query);
  await query("COMMIT");
  return result;
}

/** Turns rows into one array for each column, which is how `unnest` takes them. */
export function columnsOf<Row>(rows: readonly Row[], ...names: (keyof Row)[]): unknown[][] {
  return names.map((name) => rows.map((row) => row[name]));
}
