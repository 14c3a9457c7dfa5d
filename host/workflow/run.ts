// A run's row in the store: its state, and what a host must know of it without reading its history.

import { encodeEntry, type EndState, type Entry, sizeOf } from "../message/workflow/entry.ts";
import type { Found, Item, RunRow } from "../store/journal.ts";

/** A run is `unstarted` while it has only events. It is not shown. */
export type RunState = "unstarted" | "running" | "waiting" | EndState;

/** Stored as JSON, so a field changes only with a migration. Times are milliseconds since 1970. */
export interface Details {
  /** How many entries it has. An entry's position counts from 1. */
  count: number;
  bytes: number;
  keptEvents: number;
  /** How many requests wait for its end. Those up to the position `answered` have had their reply. */
  callers: number;
  answered: number;
  /** When it next needs a pass. */
  wakeAt?: number;
  /** The `wakeAt` that a message was last sent for. */
  wakeSentFor?: number;
  /** How often a host has found it overdue since its last pass. */
  nudges: number;
  /** Names the pass that has it, on the host that the row names. */
  pass?: string;
  /** The position of the last event, cancel or reopen. */
  signalled: number;
  /** How many replies have come, and how many there will be when no invoke is left to wait for. */
  replies: number;
  repliesDue: number;
  /** When to look for invokes that were lost: see lost_invokes.ts. */
  check?: { at: number; quiet: boolean; resends: number };
  /** The publications up to this position are sent, except those of the entries in `unsent`. */
  sent: number;
  unsent?: { positions: number[]; cause: string; tries: number };
  /** Passes in a row that died without recording anything. */
  crashes: number;
  /** A hash of the credentials of the HTTP request that started it. */
  sender?: string;
  /** The first few operations that it waits for. */
  waiting: string[];
  ended?: number;
  error?: { code: string; message: string };
  failedUndos?: number;
}

/** How long after its `wakeAt` a run is taken to have lost its message, in milliseconds. */
export const OVERDUE_AFTER = 3000;

const NEW: Details = {
  count: 0,
  bytes: 0,
  keptEvents: 0,
  callers: 0,
  answered: 0,
  nudges: 0,
  signalled: 0,
  replies: 0,
  repliesDue: 0,
  sent: 0,
  crashes: 0,
  waiting: [],
};

export function hasEnded(state: string): state is EndState {
  return state === "done" || state === "failed" || state === "cancelled";
}

/** A run as it was read, to be changed and then written in one piece. */
export class Draft {
  readonly row: Omit<RunRow, "state" | "details"> & { state: RunState };
  readonly details: Details;
  /** Whether another host has the run, and is alive or may be. */
  readonly isHeldElsewhere: boolean;
  readonly added: Entry[] = [];
  readonly #keys: Set<string>;
  readonly #before: string;

  constructor(found: Found | undefined, isHeldElsewhere: boolean) {
    const { details, ...row } = found?.row ??
      { version: 0, state: "unstarted", created: Date.now(), details: JSON.stringify(NEW) };
    this.row = row as Draft["row"];
    this.details = JSON.parse(details);
    this.isHeldElsewhere = isHeldElsewhere;
    this.#keys = new Set(found?.present);
    this.#before = this.#text;
  }

  get isChanged(): boolean {
    return this.#text !== this.#before;
  }

  /** `key` must be one of those that the change was announced with. */
  has(key: string): boolean {
    return this.#keys.has(key);
  }

  add(entry: Entry): void {
    this.added.push(entry);
    this.#keys.add(entry.key);
    this.details.count++;
    this.details.bytes += sizeOf(entry);
  }

  /** Has the run woken by `time` at the latest. */
  wakeBy(time: number): void {
    if (time >= (this.details.wakeAt ?? Infinity)) return;
    this.details.wakeAt = time = Math.ceil(time);
    this.row.due = time + OVERDUE_AFTER;
  }

  /** The next version of the row, and its new items. */
  toWrite(): [RunRow, Item[]] {
    const first = this.details.count - this.added.length + 1;
    return [
      { ...this.row, version: this.row.version + 1, details: JSON.stringify(this.details) },
      this.added.map((entry, at) => ({
        position: first + at,
        key: entry.key,
        data: encodeEntry(entry),
      })),
    ];
  }

  get #text(): string {
    return JSON.stringify([this.row, this.details]);
  }
}
