// The host's side of one pass: it holds the run, writes what the worker records, sends what that
// owes, and lets the run go again with a time for its next pass.

import { messageOf } from "../api/errors.ts";
import { backoffDelay, shouldLog } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Suspension, Sync, Synced } from "../ipc/workflow.ts";
import type { Failure } from "../message/outcome.ts";
import { type Entry, entryOf } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import type { RunKey, RunRow } from "../store/journal.ts";
import { afterCrash, record, release } from "./progress.ts";
import { checkInvokes, sendsOrEndsInvoke } from "./lost_invokes.ts";
import { Outbox } from "./outbox.ts";
import { type Details, type Draft, hasEnded } from "./run.ts";
import type { Update, Updated } from "./runs.ts";
import type { Workflow } from "./workflow.ts";

/** A pass starts no more steps after this many milliseconds, so that its message gets its ack. */
const LONGEST_PASS = 60_000;

/** The pass can no longer write to its run. */
class RunLost extends Error {}

/** This host's lease had run out. */
const TAKEN_OVER = "another host has taken it over";

export class Pass {
  readonly #workflow: Workflow;
  readonly #run: RunKey;
  readonly #name = crypto.randomUUID();
  readonly #entries: Entry[] = [];
  readonly #lost = new AbortController();
  readonly #started = performance.now();
  #row?: RunRow;
  #outbox?: Outbox;
  /** How many entries the worker has been given, and how many of those are replies. */
  #seen = { entries: 0, replies: 0 };
  /** Set once the worker has said why the pass is over. */
  #conclusion?: Suspension | "ended";
  #check: Details["check"];
  #released?: { wakeAt?: number };
  #syncing: Promise<unknown> = Promise.resolve();

  constructor(workflow: Workflow, run: RunKey) {
    this.#workflow = workflow;
    this.#run = run;
  }

  /** Takes the run, if it is due and free. True if this pass has it. */
  claim({ row, details, isHeldElsewhere }: Draft): boolean {
    const { passes, access } = this.#workflow.runs;
    if (details.pass === this.#name) return true;
    const isHeld = isHeldElsewhere || (details.pass !== undefined && passes.has(details.pass));
    if (isHeld || (details.wakeAt ?? Infinity) > Date.now()) return false;
    Object.assign(details, { pass: this.#name, nudges: 0 });
    // Should this host die, the run is overdue as soon as the host's lease has run out.
    Object.assign(row, { owner: access.owner, due: Date.now() });
    if (!hasEnded(row.state)) row.state = "running";
    passes.add(this.#name);
    return true;
  }

  /** Call instead of `run` if the claim failed, or if its write may or may not have been made. */
  forget(mayHaveClaimed: boolean): void {
    if (mayHaveClaimed) this.#releaseForCertain(Date.now()).catch(() => {});
    else this.#workflow.runs.passes.delete(this.#name);
  }

  /** Resolves with the time for which a wake message is needed, if one is. */
  async run(claimed: Updated<unknown>): Promise<number | undefined> {
    let wakeAt: number | undefined = Date.now() + 1000;
    try {
      await this.#catchUp(claimed);
      const details: Details = JSON.parse(claimed.row.details);
      this.#check = details.check;
      this.#outbox = new Outbox(this.#workflow, this.#run, this.#entries, details);
      this.#outbox.sendNew();
      wakeAt = hasEnded(claimed.row.state) ? undefined : await this.#runInWorker();
      if (!this.#released) await this.#sendTheRest();
    } catch (error) {
      const { log } = this.#workflow;
      const cause = messageOf(error);
      log.warn("A pass of the run {runId} was cut short: {cause}", { runId: this.#run.id, cause });
      wakeAt = Date.now() + 1000;
    }
    return (await this.#releaseForCertain(wakeAt)).wakeAt;
  }

  /** Resolves with the time of the next pass, as far as this one can tell. */
  async #runInWorker(): Promise<number | undefined> {
    const start = this.#entries.find((entry) => entry.kind === "start")!;
    const { exchange, routingKey, content } = start;
    const outcome = await this.#workflow.pass(
      { ...content, exchange, routingKey, redelivered: false },
      (sync) => this.#inTurn(() => this.#sync(sync)),
      this.#lost.signal,
    );
    // A step that has timed out must be gone before the run's next pass can begin.
    if (outcome.kind === "failed") await outcome.stopped;
    await this.#inTurn(() => Promise.resolve());
    this.#lost.signal.throwIfAborted();
    if (this.#conclusion) return this.#conclusion === "ended" ? undefined : this.#conclusion.wakeAt;
    const blameless = outcome.kind !== "failed" || this.#workflow.stopping.aborted;
    return blameless ? Date.now() : await this.#crashed(outcome.failure);
  }

  /** Serves one request at a time. A worker's replacement must not overtake its last request. */
  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#syncing.then(work);
    this.#syncing = result.catch(() => {});
    return result;
  }

  async #sync({ entries, seen, suspension }: Sync): Promise<Synced> {
    // The worker died after it had concluded the pass, and the pool has run the pass again.
    if (this.#conclusion) throw new Error("The pass is over");
    const conclusion = entries.some(({ kind }) => kind === "end") ? "ended" : suspension;
    if (seen > 0) await this.#write(entries, conclusion);
    this.#conclusion = conclusion;
    if (conclusion) return { entries: [], seen, pause: true };
    const own = new Set(entries.map(({ key }) => key));
    const news = this.#entries.slice(seen).filter(({ key }) => !own.has(key));
    const replies = news.filter(({ kind }) => kind === "reply").length;
    this.#seen = {
      entries: this.#entries.length,
      replies: (seen > 0 ? this.#seen.replies : 0) + replies,
    };
    const pause = this.#workflow.stopping.aborted ||
      performance.now() - this.#started > LONGEST_PASS;
    return { entries: news, seen: this.#entries.length, pause };
  }

  /** If the pass is over and owes nothing, the same write lets the run go. */
  async #write(entries: Entry[], conclusion?: Suspension | "ended"): Promise<void> {
    const wakeAt = conclusion === "ended" ? undefined : conclusion?.wakeAt;
    const isIdle = conclusion === "ended" ||
      (conclusion?.invokes.length === 0 && (wakeAt ?? Infinity) > Date.now());
    const owes = entries.some(({ publications }) => publications.length > 0);
    const released = await this.#update(entries[0]?.key, (draft) => {
      record(draft, entries, this.#entries);
      this.#outbox!.writeTo(draft.details, false);
      const hasCallers = conclusion === "ended" && draft.details.callers > 0;
      if (!isIdle || owes || hasCallers || !this.#outbox!.isEmpty) return undefined;
      return this.#release(draft, wakeAt, conclusion);
    });
    this.#released = released;
    if (!released) this.#outbox!.sendNew();
    if (entries.some(sendsOrEndsInvoke)) this.#check = undefined;
    if (conclusion === "ended") this.#logEnd();
  }

  /** The next pass counts it as a failed attempt of each step that was running. */
  async #crashed(failure: Failure): Promise<number | undefined> {
    const crash = entryOf({ kind: "crash", failure });
    const { code, message: cause, stack } = failure;
    this.#workflow.log.warn("A pass of the run {runId} failed ({code}): {cause}", {
      event: "pass_failed",
      ...{ runId: this.#run.id, code, cause, stack },
    });
    const wakeAt = await this.#update(
      crash.key,
      (draft) => afterCrash(draft, crash, this.#entries),
    );
    if (hasEnded(this.#row!.state)) return void this.#logEnd();
    return wakeAt ?? Date.now();
  }

  async #sendTheRest(): Promise<void> {
    const outbox = this.#outbox!;
    const invokes = typeof this.#conclusion === "object" ? this.#conclusion.invokes : [];
    if (invokes.length > 0) {
      const { lost, next } = await checkInvokes(
        this.#workflow,
        this.#entries,
        invokes,
        this.#check,
      );
      this.#check = next;
      if (lost.length > 0) {
        outbox.resend(lost);
        this.#workflow.log.warn(
          "The run {runId} got no reply to {count} invokes. Sent them again",
          {
            event: "invokes_resent",
            ...{ runId: this.#run.id, count: lost.length },
          },
        );
      }
    }
    await outbox.flush();
    const { callers, answered }: Details = JSON.parse(this.#row!.details);
    if (callers === 0 || !hasEnded(this.#row!.state)) return;
    const history = new History(this.#entries);
    await Promise.all(
      this.#entries.slice(answered).filter(({ kind }) => kind === "caller").map((caller) =>
        this.#workflow.answer(caller.content, history)
      ),
    );
    await this.#update(undefined, ({ details }) => {
      details.callers -= details.answered === answered ? callers : 0;
      details.answered = this.#entries.length;
    });
  }

  /** No other host will touch a run while its owner lives, so this keeps trying. */
  async #releaseForCertain(wakeAt: number | undefined): Promise<{ wakeAt?: number }> {
    const { runs } = this.#workflow;
    try {
      await this.#outbox?.flush();
      const change = (draft: Draft): { wakeAt?: number } =>
        draft.details.pass === this.#name ? this.#release(draft, wakeAt, this.#conclusion) : {};
      const update = { change, guess: this.#row };
      return this.#released ??= (await this.#retrying(() => runs.update(this.#run, update))).result;
    } finally {
      runs.passes.delete(this.#name);
    }
  }

  #release(
    draft: Draft,
    wakeAt: number | undefined,
    conclusion: Suspension | "ended" | undefined,
  ): { wakeAt?: number } {
    const { settings, log } = this.#workflow;
    this.#outbox?.writeTo(draft.details, true);
    const { unsent } = draft.details;
    if (unsent && unsent.tries > 1) {
      log.error("The run {runId} cannot send what it has published: {cause}. Trying again later", {
        event: "run_unsent",
        ...{ runId: this.#run.id, cause: unsent.cause },
      });
    }
    const suspension = conclusion === "ended" ? undefined : conclusion;
    const { keep = 0 } = settings.workflow ?? {};
    return release(draft, { wakeAt, suspension, seen: this.#seen, check: this.#check, keep });
  }

  /** Changes the run while this pass has it. `key` is that of an entry which `change` adds. */
  async #update<Result>(
    key: string | undefined,
    change: (draft: Draft) => Result,
  ): Promise<Result | undefined> {
    const update: Update<Result | RunLost | undefined> = {
      keys: key ? [key] : [],
      guess: this.#row,
      change: (draft) => {
        if (key && draft.has(key)) return undefined;
        return draft.details.pass === this.#name ? change(draft) : new RunLost(TAKEN_OVER);
      },
    };
    // An error that reached the worker would count against steps that have succeeded.
    const result = await this.#retrying(async () => {
      const updated = await this.#workflow.runs.update(this.#run, update);
      if (!(updated.result instanceof RunLost)) await this.#catchUp(updated);
      return updated.result;
    }, this.#workflow.stopping).catch((error) => new RunLost(messageOf(error)));
    if (result instanceof RunLost) this.#lost.abort(result);
    this.#lost.signal.throwIfAborted();
    return result as Result | undefined;
  }

  /** Repeats what the store refuses, until the store is closed or `stopping` has aborted. */
  async #retrying<Result>(work: () => Promise<Result>, stopping?: AbortSignal): Promise<Result> {
    for (let failures = 0;; failures++) {
      try {
        return await work();
      } catch (error) {
        if (error instanceof DOMException || stopping?.aborted) throw error;
        if (shouldLog(failures)) {
          const fields = { runId: this.#run.id, cause: messageOf(error) };
          this.#workflow.log.error("Cannot save the run {runId}: {cause}. Trying again", fields);
        }
        await sleep(backoffDelay(failures));
      }
    }
  }

  async #catchUp({ row, count, added }: Updated<unknown>): Promise<void> {
    const known = this.#entries.length;
    const news = known + added.length === count
      ? added
      : (await this.#workflow.runs.entries(this.#run, known)).slice(0, count - known);
    for (const entry of news) this.#entries.push(entry);
    this.#row = row;
  }

  #logEnd(): void {
    const { state, details } = this.#row!;
    if (state === "done") return;
    const { error, failedUndos }: Details = JSON.parse(details);
    const undos = failedUndos ? ". Undos that failed: {failedUndos}" : "";
    const fields = { runId: this.#run.id, code: error?.code, cause: error?.message, failedUndos };
    const level = state === "failed" || failedUndos ? "error" : "info";
    const what = state === "failed" ? "has failed ({code}): {cause}" : "was cancelled";
    this.#workflow.log[level](`The run {runId} ${what}${undos}`, {
      event: `run_${state}`,
      ...fields,
    });
  }
}
