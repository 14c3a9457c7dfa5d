import { IN_MEMORY } from "../store/sqlite/database.ts";
import { SqliteStore } from "../store/sqlite/store.ts";
import type { Store } from "../store/store.ts";
import type { StoreSession } from "../store/store_session.ts";
import type { Driver } from "./driver.ts";

const OWNER = "test";

/**
 * A store in memory that one host has to itself. So it needs no heartbeat, of which an
 * `advance("30d")` would have millions.
 */
export function memoryStore(driver: Driver): StoreSession {
  const store = new SqliteStore(IN_MEMORY);
  const use = async <Result>(work: (store: Store) => Result | Promise<Result>): Promise<Result> => {
    // A workflow's pass stops trying to write at this kind of error.
    if (driver.signal.aborted) throw new DOMException("The store has been closed", "AbortError");
    return await driver.inStore(Promise.resolve(work(store)));
  };
  const session: Pick<StoreSession, "owner" | "use" | "claim" | "journal" | "close"> = {
    owner: OWNER,
    use: use as StoreSession["use"],
    claim: (entry) => use(() => store.claim(entry, OWNER, true)),
    journal: { owner: OWNER, use: (work) => use(() => work(store.journal, true)) },
    close: () => store.close(),
  };
  return session as StoreSession;
}
