import { onAbort } from "../../async/abort.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import { asRerun } from "../../ipc/task.ts";
import { NO_BYTES } from "../../message/bytes.ts";
import type { Outcome } from "../../message/outcome.ts";
import type { MessageContext, Stage } from "../context.ts";
import { jobOf } from "../job.ts";
import { lastStartOf } from "../precheck.ts";
import { invokeAs, runUntil } from "./invoke.ts";

/** Where one message finds its outcome among those of its batch. */
interface Share {
  outcomes: Promise<Outcome[]>;
  index: number;
}

/**
 * Gathers messages until there are `size`, or the first has waited for `wait`. When the consumer is
 * cancelled, a partial batch runs at once. It is not requeued, since each of its messages may
 * already have spent a rate-limit token.
 */
export class Batcher {
  readonly #gathered = new WaitQueue<MessageContext, Share>();
  readonly #draining: AbortSignal;
  #timer?: ReturnType<typeof setTimeout>;
  #due = Infinity;

  /** Once `draining` has aborted, a batch no longer waits to fill. */
  constructor(draining: AbortSignal) {
    this.#draining = draining;
    onAbort(draining, this.#flush);
  }

  readonly stage: Stage = (context, next) => {
    const { batch } = context.current().settings;
    context.readyAt = performance.now();
    return batch ? this.#gather(context, batch) : next(context);
  };

  async #gather(
    context: MessageContext,
    { size, wait }: { size: number; wait: number },
  ): Promise<Outcome> {
    const { signal, stopping, ackWindow } = context.inbound;
    const share = this.#gathered.wait(context, signal);
    // Gather for at most half of the time until the deadline, the expiry or the ack timeout, so that
    // the call has the other half.
    const end = Math.min(lastStartOf(context), ackWindow?.to ?? Infinity);
    const longest = Math.min(wait, (end - Date.now()) / 2);
    if (this.#gathered.size >= size || stopping.aborted || this.#draining.aborted) this.#flush();
    else if (performance.now() + longest < this.#due) {
      this.#due = performance.now() + longest;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(this.#flush, Math.max(0, longest));
    }
    const unsubscribe = onAbort(stopping, () => this.#flush());
    const { outcomes, index = 0 } = await share ?? {};
    unsubscribe();
    return (await outcomes)?.[index] ?? { kind: "withdrawn" };
  }

  readonly #flush = (): void => {
    clearTimeout(this.#timer);
    this.#due = Infinity;
    const waiters = [...this.#gathered];
    if (waiters.length === 0) return;
    const outcomes = runTogether(waiters.map(({ item }) => item));
    waiters.forEach(({ resolve }, index) => resolve({ outcomes, index }));
  };
}

async function runTogether(
  contexts: MessageContext[],
  itemOf: typeof jobOf = jobOf,
): Promise<Outcome[]> {
  const { pool, settings } = contexts[0].current();
  // An edit may have removed `batch`, or lowered its size, while the messages waited.
  if (!settings.batch) {
    return await Promise.all(contexts.map((context) => invokeAs(itemOf(context), context)));
  }
  const singly = async (itemOf: typeof jobOf): Promise<Outcome[]> =>
    (await Promise.all(contexts.map((context) => runTogether([context], itemOf)))).flat();
  if (contexts.length > settings.batch.size) return await singly(itemOf);

  const items = contexts.map((context) => itemOf(context));
  // The batch takes its signal and `nested` flag from `lead`. Prefer a local call: a stopping host
  // withdraws deliveries, but must still serve local calls.
  const lead = items.find(({ nested }) => nested) ?? items[0];
  const message = { ...lead.message, body: NO_BYTES };
  const last = items.reduce((latest, { deadline = Infinity }) => Math.max(latest, deadline), 0);
  const deadline = last < Infinity ? last : undefined;
  const end = contexts.reduce(
    (first, { inbound }) => Math.min(first, inbound.ackWindow?.to ?? first),
    Infinity,
  );
  const outcome = await runUntil(pool, { ...lead, method: "batch", message, deadline, items }, end);
  if (outcome.kind === "returned") return outcome.outcomes;
  const shared = outcome.kind === "withdrawn" || contexts.length === 1 ||
    outcome.failure.after !== undefined || outcome.failure.code === "consumer_timeout";
  if (shared) return contexts.map(() => outcome);
  // Any item may have caused the failure, so run each alone. The failed batch spends no attempt.
  await outcome.stopped;
  return await singly((context) => asRerun(jobOf(context)));
}
