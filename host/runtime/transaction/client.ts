// `ctx.tx`: the pool's client, guarded so that a function cannot end Warren's transaction.

import { PermanentError } from "../../api/errors.ts";
import type { Transaction } from "../../api/transaction.ts";

/** As much of a `pg` client as Warren uses. */
export interface Client {
  // deno-lint-ignore no-explicit-any
  query(query: unknown, ...rest: unknown[]): Promise<any>;
  /** With `destroy`, the pool closes the connection, and PostgreSQL rolls back. */
  release(destroy?: boolean): void;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

const NESTED = "SAVEPOINT warren_nested";

/** Code that opens a transaction of its own, as Drizzle's and Kysely's do, gets a savepoint. */
const AS_SAVEPOINT: [statement: RegExp, replacement: string][] = [
  [/^\s*(begin|start\s+transaction)\b[\w\s,]*;?\s*$/i, NESTED],
  [/^\s*(commit|end)(\s+(work|transaction))?\s*;?\s*$/i, `RELEASE ${NESTED}`],
  [
    /^\s*(rollback|abort)(\s+(work|transaction))?\s*;?\s*$/i,
    `ROLLBACK TO ${NESTED}; RELEASE ${NESTED}`,
  ],
];

/**
 * `tx` also stands in for a pool of this one client, which is what Kysely asks for. After `close`
 * it refuses queries, since the client may by then hold another message's transaction.
 */
export function guard(client: Client): { tx: Transaction; close(): void } {
  let open = true;
  const own = {
    query(query: unknown, ...rest: unknown[]): Promise<unknown> {
      if (!open) {
        throw new PermanentError("ctx.tx was used after the call had ended; await each query");
      }
      const text = typeof query === "string" ? query : String(Object(query).text);
      const nested = text.length < 200 && AS_SAVEPOINT.find(([statement]) => statement.test(text));
      return client.query(nested ? nested[1] : query, ...rest);
    },
    connect: () => Promise.resolve(tx),
    release: () => {},
    end: () => Promise.resolve(),
  };
  const tx = new Proxy(client, {
    get: (target, key) => Reflect.get(Object.hasOwn(own, key) ? own : target, key),
  });
  return { tx, close: () => open = false };
}
