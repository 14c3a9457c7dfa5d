import { locateStore } from "../../host/store/location.ts";
import { postgres } from "./postgres.js";

export const HOUR = 36e5;

/** Texts that a database would refuse, or take for one another. */
export const AWKWARD_TEXTS = [
  ...["", "a\0b", "a\0c", "a\\u0000b", "\ud800", "\ud801", "\ufffd", "é😀", "NULL", "'\"\\{,}\t"],
  // Random, since PostgreSQL compresses a long key before it gives up on indexing it.
  ...[crypto.getRandomValues(new Uint8Array(9000)).toHex()].flatMap((long) => [long, `${long}!`]),
];

/** The store that a value of WARREN_STORE names. */
export async function open(setting) {
  const store = await locateStore(setting, "/").open();
  return Object.assign(store, { [Symbol.asyncDispose]: () => store.close() });
}

/** The options of hosts that share a store: SQLite, or with WARREN_TEST_STORE=postgres, PostgreSQL. */
export async function sharedStore(use) {
  if (Deno.env.get("WARREN_TEST_STORE") !== "postgres") return {};
  return { env: { WARREN_STORE: use(await postgres()).url } };
}
