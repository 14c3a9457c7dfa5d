import { NO_BYTES } from "../../contract/bytes.ts";
import type { Outcome } from "../../contract/outcome.ts";
import { readBatch } from "../../workers/reports.ts";
import { type Case, jobOf } from "../case.ts";
import { Line } from "./line.ts";

/** Gathers messages until there are `size`, or the first has waited for `wait`. */
export class Batcher {
  readonly #line = new Line<Promise<Outcome>>();
  #timer?: ReturnType<typeof setTimeout>;

  async run(it: Case, { size, wait }: { size: number; wait: number }): Promise<Outcome> {
    const turn = this.#line.join(it);
    if (this.#line.waiters.size >= size) this.#flush();
    else this.#timer ??= setTimeout(() => this.#flush(), wait);
    return await turn;
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const waiters = [...this.#line.waiters];
    const outcomes = runTogether(waiters.map(({ it }) => it));
    waiters.forEach(({ leave }, index) => leave(outcomes.then((all) => all[index])));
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
  const outcome = await pool.run({
    ...first,
    message,
    deadline: undefined,
    purpose: "batch",
    items,
  });
  if (outcome.kind === "returned") return readBatch(outcome.reply.body, items.length, settings);
  if (outcome.kind === "withdrawn" || cases.length === 1 || outcome.failure.after !== undefined) {
    return cases.map(() => outcome);
  }
  // Nobody knows which item made the whole call fail, so each runs alone, uncharged.
  await outcome.stopped;
  return await singly();
}
