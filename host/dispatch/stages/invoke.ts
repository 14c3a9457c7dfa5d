import { onAbort } from "../../async/abort.ts";
import { sleep } from "../../async/sleep.ts";
import type { TaskMethod } from "../../ipc/methods.ts";
import { type Outcome, retryableFailure } from "../../message/outcome.ts";
import type { Pool } from "../../workers/pool.ts";
import type { Job, JobOutcome } from "../../workers/worker.ts";
import type { MessageContext, Next } from "../context.ts";
import { jobOf } from "../job.ts";

const CUT_SHORT = retryableFailure(
  "consumer_timeout",
  "The function was still running when the broker's consumer_timeout was about to take its " +
    "message back. Raise consumer_timeout above the function's timeout",
);

/** The last stage: the function runs in a worker. */
export const invoke: Next = (context) => invokeAs(jobOf(context), context);

export function invokeAs(job: Job<"invoke">, context: MessageContext): Promise<Outcome> {
  const { pool } = context.current();
  return runUntil(pool, job, context.inbound.ackWindow?.to, () => !!context.stream);
}

/**
 * Fails a job that is still running and unacked at `end`, in milliseconds since 1970. See
 * broker/consume/ack_timeout.ts.
 */
export function runUntil<Name extends TaskMethod>(
  pool: Pool,
  job: Job<Name>,
  end: number = Infinity,
  isAcked?: () => boolean,
): Promise<JobOutcome<Name>> {
  if (end === Infinity) return pool.run(job);
  if (end <= Date.now() || job.signal.aborted) return Promise.resolve({ kind: "withdrawn" });
  const [cut, over] = [new AbortController(), new AbortController()];
  const unsubscribe = onAbort(job.signal, () => cut.abort());
  const run = pool.run({ ...job, signal: cut.signal });
  return new Promise((resolve) => {
    const stopped = run.then((outcome) => {
      resolve(outcome);
      unsubscribe();
      over.abort();
      if (outcome.kind === "failed") return outcome.stopped;
    });
    sleep(end - Date.now(), over.signal).then(() => {
      if (over.signal.aborted || isAcked?.()) return;
      resolve({ kind: "failed", failure: CUT_SHORT, stopped });
      cut.abort();
    });
  });
}
