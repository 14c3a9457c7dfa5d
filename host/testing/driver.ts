// Decides when a test's operation is over, and when the clock moves. The clock stands still while
// any code is at work. It then moves for an `advance`, or for a call that has no reply yet.

import { setImmediate } from "node:timers/promises";
import { CallError } from "../api/call_error.ts";
import { unlessAborted } from "../async/abort.ts";
import type { Clock } from "./clock.ts";

/** A job that is in the worker. */
export interface Running {
  /** How many of its calls wait for a reply, and how many of its reads for a stream's value. */
  calls: number;
  reads: number;
  /** Its own stream has begun. That may never end, so only its reader waits for it. */
  streams: boolean;
}

interface Operation {
  isDone: boolean;
  /** The time that the clock must have reached. */
  until: number;
  finish(): void;
}

export class Driver {
  readonly jobs: Set<Running> = new Set();
  readonly #clock: Clock;
  readonly #maxMessages: number;
  readonly #afterMove: () => void;
  readonly #operations = new Set<Operation>();
  readonly #stopped = new AbortController();
  /** For each function, how many messages it has had since the test last waited for nothing. */
  readonly #messages = new Map<string, number>();
  #messageCount = 0;
  #storeOperations = 0;
  #calls = 0;
  #changes = 0;
  #isDriving = false;

  constructor(clock: Clock, maxMessages: number, afterMove: () => void) {
    this.#clock = clock;
    this.#maxMessages = maxMessages;
    this.#afterMove = afterMove;
  }

  /** Aborts when the host is closed, or has found an endless loop. Operations get its reason. */
  get signal(): AbortSignal {
    return this.#stopped.signal;
  }

  stop(reason: Error = new CallError("unavailable", "The test host has been closed")): void {
    this.#stopped.abort(reason);
  }

  /** Settles as `work` does, once the clock has moved by `duration` and nothing is left to do. */
  async operate<Result>(work: () => Promise<Result>, duration: number = 0): Promise<Result> {
    this.signal.throwIfAborted();
    if (this.#operations.size === 0) {
      this.#messages.clear();
      this.#messageCount = 0;
    }
    const { promise, resolve } = Promise.withResolvers<void>();
    const operation = { isDone: false, until: this.#clock.now + duration, finish: resolve };
    this.#operations.add(operation);
    const result = this.#clock.asHost(async () => await work());
    const done = (): void => {
      operation.isDone = true;
      this.changed();
    };
    result.then(done, done);
    this.changed();
    await unlessAborted(promise, this.signal);
    return await result;
  }

  /** Holds the clock until `work` has settled. */
  inStore<Result>(work: Promise<Result>): Promise<Result> {
    this.#storeOperations++;
    return work.finally(() => {
      this.#storeOperations--;
      this.changed();
    });
  }

  /** Lets the clock move until `reply` has settled, which it does at its timeout at the latest. */
  awaitingReply<Result>(reply: Promise<Result>): Promise<Result> {
    this.#calls++;
    this.changed();
    return reply.finally(() => {
      this.#calls--;
      this.changed();
    });
  }

  /** Counts a message for the function `name`. False if it must not be delivered. */
  admits(name: string): boolean {
    this.#messages.set(name, (this.#messages.get(name) ?? 0) + 1);
    if (++this.#messageCount > this.#maxMessages) {
      const busiest = [...this.#messages].sort(([, a], [, b]) => b - a).slice(0, 3)
        .map(([name, count]) => `${count} to ${name}`).join(", ");
      this.stop(
        new RangeError(
          `One operation has set off more than ${this.#maxMessages} messages (${busiest}). ` +
            "If that is no endless loop, raise the option maxMessages",
        ),
      );
    }
    this.changed();
    return !this.signal.aborted;
  }

  /** Call after each change to `jobs`, or to one of them. */
  changed(): void {
    this.#changes++;
    if (!this.#isDriving) this.#drive();
  }

  async #drive(): Promise<void> {
    this.#isDriving = true;
    while (!this.signal.aborted) {
      // Outside the store and the worker, the host waits only for promises and for timers. So a turn
      // of the event loop with no change means that it has come to rest.
      const before = this.#changes;
      await setImmediate();
      if (this.#changes === before && (this.#isAtWork || !this.#step())) break;
    }
    this.#isDriving = false;
  }

  get #isAtWork(): boolean {
    const jobs = [...this.jobs];
    const streamIsAwaited = jobs.some(({ reads, streams }) => reads > 0 && !streams);
    return this.signal.aborted || this.#storeOperations > 0 ||
      jobs.some(({ calls, reads, streams }) =>
        calls + reads === 0 && (!streams || streamIsAwaited)
      );
  }

  /** Does the next thing that is due. False if there is none. */
  #step(): boolean {
    const clock = this.#clock;
    if (clock.next <= clock.now) {
      clock.fireNext();
      return true;
    }
    // The test must not go on while a function is halfway through.
    if (this.jobs.values().some(({ calls }) => calls > 0)) return this.#moveTo(clock.next);
    const operations = [...this.#operations];
    const over = operations.filter(({ isDone, until }) => isDone && until <= clock.now);
    for (const operation of over) {
      this.#operations.delete(operation);
      operation.finish();
    }
    if (over.length > 0) return true;
    const ahead = operations.map(({ until }) => until).filter((until) => until > clock.now);
    return (ahead.length > 0 || this.#calls > 0) && this.#moveTo(Math.min(clock.next, ...ahead));
  }

  #moveTo(time: number): boolean {
    if (time === Infinity) return false;
    this.#clock.moveTo(time);
    this.#clock.asHost(this.#afterMove);
    return true;
  }
}
