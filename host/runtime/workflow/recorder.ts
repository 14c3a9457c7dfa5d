// A pass's view of its run's history, and its way to add to it through the host.

import { hash } from "node:crypto";
import type { Suspension } from "../../ipc/workflow.ts";
import {
  type Entry,
  entryOf,
  type OperationId,
  type PassRecord,
} from "../../message/workflow/entry.ts";
import { History } from "../../message/workflow/history.ts";
import type { CallContext } from "../context.ts";

/** The pass's own timeout is this much later than a step's, in milliseconds, so the step's wins. */
const MARGIN = 1000;

export class Recorder {
  readonly history: History = new History();
  /** The host has asked for the pass to end. */
  pause = false;
  readonly #context: CallContext;
  readonly #timeout: number;
  #unsaved: Entry[] = [];
  #seen = 0;
  /** When the last of the steps that were started times out, by `performance.now()`. */
  #stepsDue = 0;

  constructor(context: CallContext) {
    this.#context = context;
    this.#timeout = context.timeout();
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.length > 0;
  }

  /** It is in `history` at once, and in the store after the next `sync`. */
  add(record: PassRecord, parts?: Partial<Entry<unknown>>): void {
    const entry = entryOf(record, parts);
    this.history.add(entry);
    this.#unsaved.push(entry);
  }

  /** The same at every attempt at an operation, and different for any other. */
  keyOf(id: OperationId): string {
    const { start } = this.history;
    return hash("sha256", `${start!.seed} ${this.history.generationOf(id)} ${id}`).slice(0, 32);
  }

  /** Saves what was added. Resolves with whether events, replies or a cancel have come meanwhile. */
  async sync(suspension?: Suspension): Promise<boolean> {
    const entries = this.#unsaved;
    this.#unsaved = [];
    // The host waits out an outage of the store, and that is no fault of the run's.
    this.allowTime();
    const timer = setInterval(() => this.allowTime(), MARGIN / 2);
    try {
      const synced = await this.#context.ask("sync", { entries, seen: this.#seen, suspension });
      for (const entry of synced.entries) this.history.add(entry);
      [this.#seen, this.pause] = [synced.seen, synced.pause];
      return synced.entries.length > 0;
    } finally {
      clearInterval(timer);
    }
  }

  /**
   * Restarts the pass's timeout, which is what stops code that holds the thread or ignores its
   * signal. `step` is the timeout of a step that starts now.
   */
  allowTime(step: number = 0): void {
    const now = performance.now();
    this.#stepsDue = Math.max(this.#stepsDue, now + step);
    this.#context.extend(Math.ceil(Math.max(this.#stepsDue - now, this.#timeout) + MARGIN));
  }

  /** Call when no step is running, other than any that have timed out. */
  stepsEnded(): void {
    this.#stepsDue = 0;
  }
}
