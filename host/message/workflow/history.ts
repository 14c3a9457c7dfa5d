// What a run's entries add up to. A pass replays from this, and `warren runs` shows it.

import type { Content } from "../message.ts";
import { errorIn } from "../read_reply.ts";
import { type Entry, type OperationId, partsOf, replyKey, sizeOf, undoOf } from "./entry.ts";

type Of<Kind> = Extract<Entry, { kind: Kind }>;

/** All that is recorded of one step, sleep, wait, invoke or undo. */
export interface Operation {
  id: OperationId;
  began?: Of<"began">;
  /** The latest failed attempt, and when the first was. */
  retry?: Of<"retry">;
  failingSince?: number;
  outcome?: Of<"done" | "failed" | "timed_out">;
  /** Where the outcome is among the entries. Outcomes are given to the function in this order. */
  order: number;
}

export class History {
  start?: Of<"start">;
  closing?: Of<"closing">;
  end?: Of<"end">;
  cancelled = false;
  /** A crash that no pass has recorded anything since. */
  crash?: Of<"crash">;
  bytes = 0;
  readonly operations: Map<OperationId, Operation> = new Map();
  /** Events and replies, by their keys. */
  readonly #received = new Map<string, Entry>();
  /** By name, the events that no wait has taken, oldest first. */
  readonly #kept = new Map<string, Set<Of<"event">>>();
  readonly #generations = new Map<OperationId, number>();
  /**
   * For each step that has `started` entries: where the first is among the entries, and how many of
   * its attempts may have had an effect that no entry tells of.
   */
  readonly #starts = new Map<OperationId, { order: number; unexplained: number }>();
  #count = 0;

  constructor(entries: Iterable<Entry> = []) {
    for (const entry of entries) this.add(entry);
  }

  add(entry: Entry): void {
    this.#count++;
    this.bytes += sizeOf(entry);
    switch (entry.kind) {
      case "start":
        return void (this.start = entry);
      case "event":
        this.#kept.set(entry.name, (this.#kept.get(entry.name) ?? new Set()).add(entry));
        return void this.#received.set(entry.key, entry);
      case "reply":
        return void this.#received.set(entry.key, entry);
      case "cancel":
        return void (this.cancelled = true);
      case "crash":
        return void (this.crash = entry);
      case "reopen":
        return this.#reopen(entry.at);
      case "caller":
        return;
      case "end":
        return void (this.end = entry);
      case "closing":
        this.crash = undefined;
        return void (this.closing = entry);
      case "started": {
        this.crash = undefined;
        const start = this.#starts.get(entry.operation) ?? { order: this.#count, unexplained: 0 };
        start.unexplained++;
        return void this.#starts.set(entry.operation, start);
      }
      default:
        this.crash = undefined;
        return this.#advance(entry);
    }
  }

  /** How often an operation has been begun afresh, after it was undone or had no answer. */
  generationOf(id: OperationId): number {
    return this.#generations.get(id) ?? 0;
  }

  nextEvent(name: string): Of<"event"> | undefined {
    return this.#kept.get(name)?.values().next().value;
  }

  get keptEvents(): Of<"event">[] {
    return [...this.#kept.values()].flatMap((events) => [...events]);
  }

  received(key: string): Entry | undefined {
    return this.#received.get(key);
  }

  valueOf(outcome: Of<"done">): Content {
    return outcome.from === undefined ? outcome.content : this.#received.get(outcome.from)!.content;
  }

  /** The steps that have run and have an undo, last first. */
  get undoable(): Operation[] {
    return [...this.operations.values()]
      .filter(({ outcome }) => outcome && "undo" in outcome && outcome.undo)
      .sort((a, b) => b.order - a.order);
  }

  /**
   * The steps that have no outcome, and an attempt that lost its host, its worker or its database.
   * Only another attempt can tell what such a step has done.
   */
  get inDoubt(): OperationId[] {
    return [...this.#starts]
      .filter(([id, { unexplained }]) => unexplained > 0 && !this.operations.get(id)?.outcome)
      .map(([id]) => id);
  }

  /** The steps that a run must reach again in order to close. */
  get toUnwind(): OperationId[] {
    return [...this.inDoubt, ...this.undoable.map(({ id }) => id)];
  }

  /** The code got to a step on the outcomes whose `order` is below this. */
  startOrderOf(id: OperationId): number {
    return this.#starts.get(id)?.order ?? 0;
  }

  get failedUndos(): Operation[] {
    return [...this.operations.values()]
      .filter(({ id, outcome }) => outcome?.kind === "failed" && partsOf(id).type === "undo");
  }

  #advance(entry: Of<"began" | "retry" | "done" | "failed" | "timed_out">): void {
    const id = entry.operation;
    const operation = this.operations.get(id) ?? { id, order: Infinity };
    this.operations.set(id, operation);
    if (entry.kind === "began") operation.began = entry;
    else if (entry.kind === "retry") {
      operation.retry = entry;
      if (entry.attempt > 1) operation.failingSince ??= entry.at;
      const start = this.#starts.get(id);
      if (start && entry.since !== undefined && !entry.failure.outage) start.unexplained--;
    } else {
      operation.outcome = entry;
      operation.order = this.#count;
      const taken = entry.kind === "done" && entry.from && this.#received.get(entry.from);
      if (taken && taken.kind === "event") this.#kept.get(taken.name)!.delete(taken);
    }
  }

  /** If an undo has failed, only such undos run again. Otherwise the run goes forward again. */
  #reopen(time: number): void {
    const { failedUndos } = this;
    this.end = this.crash = undefined;
    for (const { id } of failedUndos) this.operations.delete(id);
    if (failedUndos.length > 0) return;
    const afresh = (id: OperationId): void => {
      this.operations.delete(id);
      this.#generations.set(id, this.generationOf(id) + 1);
    };
    for (const id of this.undoable.flatMap(({ id }) => [id, undoOf(id)])) afresh(id);
    for (const id of this.closing?.redo ?? []) {
      if (partsOf(id).type === "step") {
        // A step that was in doubt may have succeeded since. Any other keeps its key, since one of
        // its attempts may have had its effect.
        if (this.operations.get(id)?.outcome?.kind !== "done") this.operations.delete(id);
      } else if (!this.#mayYetSucceed(id, time)) afresh(id);
    }
    for (const id of this.operations.keys()) if (partsOf(id).type === "hook") afresh(id);
    // The code may get to a step that has no outcome by another way than before.
    for (const id of this.#starts.keys()) {
      if (!this.operations.get(id)?.outcome) this.#starts.delete(id);
    }
    [this.closing, this.cancelled] = [undefined, false];
  }

  /** Whether an invoke that was open when its run failed has a good reply, or time to get one. */
  #mayYetSucceed(id: OperationId, time: number): boolean {
    const { began, outcome } = this.operations.get(id) ?? {};
    if (outcome || !began?.token) return false;
    const reply = this.received(replyKey(began.token));
    return (reply?.at ?? time) <= (began.until ?? Infinity) && !(reply && errorIn(reply.content));
  }
}
