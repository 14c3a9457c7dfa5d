import type { Settings } from "../config/settings.ts";
import type { Failure } from "../message/outcome.ts";
import type { Loadable } from "./program.ts";

/** One version of one function, as its group sees it. */
export interface Member extends Loadable {
  readonly settings: Settings;
  /** Its calls that have no outcome yet, whether they wait or run. */
  readonly active: number;
  /** When its last call ended, by `performance.now()`. */
  readonly lastBusy: number;
  readonly events: { coldStart(): void; died(cause: Failure): void };
  /** Sends its waiting calls to workers that have room. True if it has sent any. */
  assign(): boolean;
  /** Asks for a worker unless one serves it. */
  ensureWorker(): void;
}
