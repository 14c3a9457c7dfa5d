// Runs a workflow's code against its history. Outcomes reach the code one at a time and in the order
// of their entries, and the code gets to react to each before the next. The first run obeys the same
// rule as a replay, which is why `Promise.race` gives the same answer in both.

import { setImmediate as nextTurn } from "node:timers/promises";
import type { Suspension } from "../../ipc/workflow.ts";
import type { Failure } from "../../message/outcome.ts";
import type { OperationId, PassRecord } from "../../message/workflow/entry.ts";
import type { Operation } from "../../message/workflow/history.ts";
import { SHOWN_WAITS } from "../../message/workflow/limits.ts";
import type { CallContext } from "../context.ts";
import { type Attempt, Attempts } from "./attempts.ts";
import type { Recorder } from "./recorder.ts";
import { SortedList } from "./sorted_list.ts";
import type { Step } from "./step.ts";
import { TrackedPromise } from "./tracked_promise.ts";

/** A sleep, a wait for an event, or an invoke. */
export interface Wait {
  id: OperationId;
  /** The earliest outcome that is known of now, and its time, which may be yet to come. */
  next(): { at: number; record: PassRecord } | undefined;
}

interface Asked {
  work: Step | Wait;
  promise: TrackedPromise<unknown>;
  /** Settles `promise` by the operation's outcome. */
  deliver(): void;
  /** Resolves `promise` with the operation's value. If it has none, that is `undefined`, and false. */
  skip(): boolean;
  /** How many outcomes the code had been given when it asked. */
  turn: number;
  /** When something can next be done for it, in milliseconds since 1970. */
  due: number;
  /** It is off the agenda because nobody waits for it. */
  dormant: boolean;
}

export type Ending =
  | { kind: "returned"; value: unknown }
  | { kind: "threw"; thrown: unknown }
  /** The code can go no further, since the run is cancelled or has failed. */
  | { kind: "halted" }
  | { kind: "suspended"; suspension: Suspension };

/** How often a pass asks for new events while it both runs steps and waits, in milliseconds. */
const POLL = 250;

export class Scheduler {
  /** The operations whose failure or timeout was the last that the code heard of. */
  unhandled: OperationId[] = [];
  /** For each operation, those that its outcome ended the wait for, as in a `Promise.all` that fails. */
  readonly abandonedBy: Map<OperationId, OperationId[]> = new Map();
  readonly attempts: Attempts;
  readonly #recorder: Recorder;
  readonly #context: CallContext;
  /** What the code has asked for and can be given, since it has an outcome. */
  readonly #ready = new SortedList<Asked>((a, b) => this.#orderOf(a) - this.#orderOf(b));
  /**
   * What has no outcome yet, by when it is due. Of two waits for one event, the later gets it: the
   * earlier may have lost a race unseen.
   */
  readonly #agenda = new SortedList<Asked>((a, b) =>
    (a.due === b.due ? 0 : a.due - b.due) || b.turn - a.turn
  );
  #startable: Asked[] = [];
  #attempted: { asked: Asked; attempt: Attempt }[] = [];
  #running = 0;
  #turn = 0;
  /** The list in `abandonedBy` of the outcome that the code is reacting to. */
  #abandoned: OperationId[] = [];
  #ending?: Ending;
  #wake?: () => void;

  constructor(recorder: Recorder, context: CallContext) {
    this.#recorder = recorder;
    this.#context = context;
    this.attempts = new Attempts(recorder, context);
  }

  /** `valueOf` gives what the code gets for an outcome, or throws what the code is to catch. */
  ask<Value>(work: Step | Wait, valueOf: (operation: Operation) => Value): Promise<Value> {
    const { promise, resolve, reject } = Promise.withResolvers<Value>();
    const asked: Asked = {
      work,
      promise: new TrackedPromise(promise, (isAwaited) => {
        if (!isAwaited) this.#abandoned.push(work.id);
        else if (asked.dormant) this.#schedule(asked);
      }),
      deliver: () => {
        const operation = this.#operationOf(asked)!;
        try {
          resolve(valueOf(operation));
          if (operation.outcome!.kind === "timed_out") this.unhandled.push(work.id);
        } catch (error) {
          reject(error);
          this.unhandled.push(work.id);
        }
      },
      skip: () => {
        const operation = this.#operationOf(asked);
        try {
          resolve((operation?.outcome && valueOf(operation)) as Value);
          return !!operation?.outcome;
        } catch {
          resolve(undefined as Value);
          return false;
        }
      },
      turn: this.#turn,
      due: Infinity,
      dormant: false,
    };
    this.unhandled = [];
    this.#schedule(asked);
    return asked.promise as Promise<Value>;
  }

  /** Call once, before `run` or `replay`. */
  begin(code: () => unknown): void {
    Promise.try(code).then(
      (value): Ending => ({ kind: "returned", value }),
      (thrown): Ending => ({ kind: "threw", thrown }),
    ).then((ending) => {
      this.#ending = ending;
      this.#wake?.();
    });
  }

  /**
   * Gives the code the recorded outcomes until `hasEnough`, and does nothing new. The code once got
   * that far on the outcomes up to the order `last`. Whatever else would stop it now was added by an
   * edit, and is skipped. Resolves with whether the code has had a true value for all that it awaited.
   */
  async replay(last: number, hasEnough: () => boolean): Promise<boolean> {
    let isFaithful = true;
    while (true) {
      await nextTurn();
      if (this.#ending || hasEnough()) return isFaithful;
      const next = this.#ready.take() ?? this.#takeAwaited();
      if (!next) await this.#change();
      else if ((this.#operationOf(next)?.order ?? Infinity) <= last) next.deliver();
      else if (!next.skip()) isFaithful = false;
    }
  }

  /** Replays the code, and then runs it for as long as it has anything to do. */
  async run(isCancelled: () => boolean): Promise<Ending> {
    const recorder = this.#recorder;
    while (true) {
      await nextTurn();
      this.#context.signal.throwIfAborted();
      if (!this.#ending && this.#deliver()) continue;
      if (this.#attempted.length > 0) {
        await this.#recordAttempts();
        continue;
      }
      const cancelled = isCancelled();
      if (this.#followAgenda(!this.#ending && !cancelled)) continue;
      if (cancelled) this.#startable = [];
      const pausing = recorder.pause || this.attempts.runaways.size > 0;
      if (this.#startable.length > 0 && !pausing) {
        await this.#startSteps();
        continue;
      }
      if (this.#running > 0) {
        await this.#waitForSteps();
        continue;
      }
      if (this.#startable.length > 0 || this.attempts.runaways.size > 0) {
        return this.#suspended(Date.now());
      }
      if (this.#ending) return this.#ending;
      if (cancelled) return { kind: "halted" };
      const [first] = this.#awaited();
      if (first) return this.#suspended(first.due);
      // The code awaits something that is not the workflow's, such as an import.
      await this.#change();
    }
  }

  #operationOf({ work }: Asked): Operation | undefined {
    return this.#recorder.history.operations.get(work.id);
  }

  #orderOf(asked: Asked): number {
    return this.#operationOf(asked)!.order;
  }

  #dueOf(asked: Asked): number {
    const { work } = asked;
    return "next" in work
      ? work.next()?.at ?? Infinity
      : this.#operationOf(asked)?.retry?.until ?? 0;
  }

  #schedule(asked: Asked): void {
    asked.dormant = false;
    if (this.#operationOf(asked)?.outcome) this.#ready.add(asked);
    else this.#agenda.add(Object.assign(asked, { due: this.#dueOf(asked) }));
    this.#wake?.();
  }

  #deliver(): boolean {
    const asked = this.#ready.take();
    if (!asked) return false;
    this.#turn++;
    this.abandonedBy.set(asked.work.id, this.#abandoned = []);
    asked.deliver();
    return true;
  }

  #awaited(): Asked[] {
    return this.#agenda.toArray().filter(({ promise }) => promise.isAwaited);
  }

  /** Takes the first that anyone waits for off the agenda. Those before it become dormant. */
  #takeAwaited(): Asked | undefined {
    for (let asked; (asked = this.#agenda.take());) {
      if (asked.promise.isAwaited) return asked;
      asked.dormant = true;
    }
  }

  /** Takes what is due off the agenda, until a wait gets its outcome. True if one has. */
  #followAgenda(waitsMayEnd: boolean): boolean {
    const now = Date.now();
    while ((this.#agenda.first?.due ?? Infinity) <= now) {
      const asked = this.#agenda.take()!;
      const { work, promise } = asked;
      if (!("next" in work)) {
        // A step's first attempt is made even if the step has lost a race.
        if (promise.isAwaited || !this.#operationOf(asked)) this.#startable.push(asked);
        else asked.dormant = true;
      } else if (!waitsMayEnd || !promise.isAwaited) asked.dormant = true;
      else {
        const next = work.next();
        // Another wait may have taken the event that this one was due for.
        const isDue = next && next.at <= asked.due;
        if (isDue) this.#recorder.add(next.record);
        this.#schedule(asked);
        if (isDue) return true;
      }
    }
    return false;
  }

  async #startSteps(): Promise<void> {
    const { crash } = this.#recorder.history;
    const steps = this.#startable.splice(0).map((asked) => (
      // If the last pass died, these are the steps that it was running.
      { asked, failure: crash && asked.due <= crash.at ? crash.failure : undefined }
    ));
    for (const { asked, failure } of steps) {
      const { id: operation, mustConclude } = asked.work as Step;
      if (mustConclude && !failure) this.#recorder.add({ kind: "started", operation });
    }
    // What has led to these steps is saved first, so that a replay would lead to them too.
    if (this.#recorder.hasUnsaved) await this.#sync();
    for (const { asked, failure } of steps) this.#attempt(asked, failure);
  }

  async #attempt(asked: Asked, crash: Failure | undefined): Promise<void> {
    this.#running++;
    const attempt = await this.attempts.make(asked.work as Step, crash);
    if (--this.#running === 0) this.#recorder.stepsEnded();
    this.#attempted.push({ asked, attempt });
    this.#wake?.();
  }

  async #recordAttempts(): Promise<void> {
    const attempted = this.#attempted.splice(0);
    for (const { attempt } of attempted) this.attempts.record(attempt);
    await this.#sync();
    for (const { asked } of attempted) this.#schedule(asked);
  }

  async #waitForSteps(): Promise<void> {
    if (this.#recorder.hasUnsaved) return await this.#sync();
    const due = this.#agenda.first?.due;
    if (due === undefined) return void await this.#change();
    if (!await this.#change(Math.min(POLL, due - Date.now()))) await this.#sync();
  }

  async #sync(): Promise<void> {
    if (!await this.#recorder.sync()) return;
    for (const asked of this.#agenda.toArray()) asked.due = this.#dueOf(asked);
    this.#agenda.resort();
  }

  /** Resolves with true when the code or a step has done something, or with false after `limit` ms. */
  #change(limit?: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = limit === undefined ? undefined : setTimeout(() => resolve(false), limit);
      this.#wake = () => {
        this.#wake = undefined;
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  #suspended(wakeAt: number): Ending {
    const ids = this.#awaited().map(({ work }) => work.id);
    const suspension = {
      wakeAt: wakeAt === Infinity ? undefined : wakeAt,
      invokes: ids.filter((id) => id.startsWith("invoke ")),
      waiting: ids.slice(0, SHOWN_WAITS),
    };
    return { kind: "suspended", suspension };
  }
}
