import { NO_BYTES } from "../../contract/bytes.ts";
import type { Outcome } from "../../contract/outcome.ts";
import { readBatch } from "../../workers/reports.ts";
import { type Case, deadlineOf, jobOf } from "../case.ts";

/**
 * Gathers messages until there are `size`, or the first has waited for `wait`. When their consumer
 * stops, no more will come, so they run as they are: each may have spent a token to get here.
 */
export class Batcher {
  readonly #watched = new WeakSet<AbortSignal>();
  #gathered: { it: Case; resolve(outcome: Outcome | Promise<Outcome>): void }[] = [];
  #timer?: ReturnType<typeof setTimeout>;
  #due = Infinity;

  run(it: Case, { size, wait }: { size: number; wait: number }): Promise<Outcome> {
    const { stopping } = it.delivery;
    if (!this.#watched.has(stopping)) {
      this.#watched.add(stopping);
      stopping.addEventListener("abort", () => this.#flush());
    }
    return new Promise((resolve) => {
      this.#gathered.push({ it, resolve });
      if (this.#gathered.length >= size || stopping.aborted) return this.#flush();
      // A caller keeps half of its time for the run.
      const longest = Math.min(wait, ((deadlineOf(it) ?? Infinity) - Date.now()) / 2);
      if (performance.now() + longest >= this.#due) return;
      this.#due = performance.now() + longest;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#flush(), Math.max(0, longest));
    });
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#due = Infinity;
    const { gone = [], held = [] } = Object.groupBy(
      this.#gathered,
      ({ it }) => it.delivery.signal.aborted ? "gone" : "held",
    );
    this.#gathered = [];
    for (const { resolve } of gone) resolve({ kind: "withdrawn" });
    const outcomes = runTogether(held.map(({ it }) => it));
    held.forEach(({ resolve }, index) => resolve(outcomes.then((all) => all[index])));
  }
}

async function runTogether(cases: Case[]): Promise<Outcome[]> {
  if (cases.length === 0) return [];
  const { pool, settings } = cases[0].current();
  const items = cases.map(jobOf);
  // The function may have been edited while they waited.
  if (!settings.batch) return await Promise.all(items.map((job) => pool.run(job)));
  const singly = async (): Promise<Outcome[]> =>
    (await Promise.all(cases.map((it) => runTogether([it])))).flat();
  if (cases.length > settings.batch.size) return await singly();

  const [first] = items;
  const message = { ...first.message, body: NO_BYTES };
  const last = items.reduce((latest, { deadline = Infinity }) => Math.max(latest, deadline), 0);
  const deadline = last < Infinity ? last : undefined;
  const outcome = await pool.run({ ...first, message, deadline, purpose: "batch", items });
  if (outcome.kind === "returned") return readBatch(outcome.reply.body, items.length, settings);
  if (outcome.kind === "withdrawn" || cases.length === 1 || outcome.failure.after !== undefined) {
    return cases.map(() => outcome);
  }
  // Nobody knows which item made the whole call fail, so each runs alone, uncharged.
  await outcome.stopped;
  return await singly();
}
