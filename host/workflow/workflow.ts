// What the rules in this folder need of the host that serves a workflow. dispatch/stages/workflow.ts
// gives them a broker and workers, and warren/testing gives them stand-ins.

import type { Logger } from "@logtape/logtape";
import type { Settings } from "../config/settings.ts";
import type { Admission, Sync, Synced } from "../ipc/workflow.ts";
import type { Content, Publication, Received } from "../message/message.ts";
import type { Failure, Outcome } from "../message/outcome.ts";
import type { History } from "../message/workflow/history.ts";
import type { Runs } from "./runs.ts";

export type Unreturned = Exclude<Outcome, { kind: "returned" }>;

export interface Workflow {
  settings: Settings;
  /** What its runs are filed under in the store. */
  scope: string;
  runs: Runs;
  log: Pick<Logger, "info" | "warn" | "error">;
  /** Aborts when no more should be started, as at a pause or a shutdown. */
  stopping: AbortSignal;
  /** Runs the worker's `admit` for the message in hand. */
  admit(): Promise<{ kind: "returned" } & Admission | Unreturned>;
  /** Runs the worker's `pass` for a run's first message. `signal` aborts it. */
  pass(
    first: Received,
    sync: (sync: Sync) => Promise<Synced>,
    signal: AbortSignal,
  ): Promise<{ kind: "returned" } | Unreturned>;
  /** These three resolve with a failure if the broker refuses, and reject if it is gone. */
  publish(publications: Publication[]): Promise<Failure | undefined>;
  request(request: Publication): Promise<Failure | undefined>;
  /** Tells `request` how the run with this history has ended. */
  answer(request: Content, history: History): Promise<unknown>;
  /** The settings of the function that `request` goes to, if it is one of this host's. */
  calleeOf(request: Publication): Promise<Settings | undefined>;
  /** Whether messages are waiting in the queue that `request` goes to, as far as can be told. */
  hasBacklog(request: Publication): Promise<boolean>;
}
