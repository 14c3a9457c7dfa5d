// One host's reads and writes of runs. A write succeeds only if nobody has written since its read,
// so each change is a function, which runs again on the newer row until a write does.

import { decodeEntry, type Entry } from "../message/workflow/entry.ts";
import type { Found, Journal, JournalAccess, RunKey, RunRow } from "../store/journal.ts";
import { Draft } from "./run.ts";

export interface Update<Result> {
  /** It may run again after its own write has succeeded unseen, and must then change nothing. */
  change(draft: Draft): Result;
  /** The keys that `change` asks `draft.has` about. */
  keys?: string[];
  /** The row as it probably is, or null if there probably is none. A good guess saves a read. */
  guess?: RunRow | null;
  signal?: AbortSignal;
}

export interface Updated<Result> {
  result: Result;
  row: RunRow;
  /** How many entries the run now has. `added` are the last of them. */
  count: number;
  added: Entry[];
}

type Waiting = Update<unknown> & PromiseWithResolvers<Updated<unknown>>;

export class Runs {
  readonly access: JournalAccess;
  /** The passes that this host is running. */
  readonly passes: Set<string> = new Set();
  /** For each run that is being written, the updates that will share its next write. */
  readonly #waiting = new Map<string, Waiting[]>();

  constructor(access: JournalAccess) {
    this.access = access;
  }

  update<Result>(run: RunKey, update: Update<Result>): Promise<Updated<Result>> {
    const name = `${run.scope} ${run.id}`;
    const waiting: Waiting = { ...update, ...Promise.withResolvers() };
    const queue = this.#waiting.get(name);
    if (queue) queue.push(waiting);
    else this.#drain(run, name, [waiting]);
    return waiting.promise as Promise<Updated<Result>>;
  }

  /** The entries after the first `skip`. */
  async entries(run: RunKey, skip: number = 0, signal?: AbortSignal): Promise<Entry[]> {
    const items = await this.access.use((journal) => journal.items(run, skip), signal);
    return items.map(({ data }) => decodeEntry(data));
  }

  async #drain(run: RunKey, name: string, queue: Waiting[]): Promise<void> {
    this.#waiting.set(name, queue);
    while (queue.length > 0) {
      const updates = queue.splice(0);
      const { signal } = updates.find(({ signal }) => signal) ?? {};
      let guess = updates.length === 1 ? updates[0].guess : undefined;
      await this.access.use((journal, leasesHold) => {
        const first = guess;
        guess = undefined;
        return this.#apply(journal, leasesHold, run, updates, first);
      }, signal).catch((error) => {
        for (const update of updates) {
          const others = signal?.aborted && error === signal.reason && !update.signal?.aborted;
          if (others) queue.push({ ...update, guess: undefined });
          else update.reject(error);
        }
      });
    }
    this.#waiting.delete(name);
  }

  async #apply(
    journal: Journal,
    leasesHold: boolean,
    run: RunKey,
    updates: Waiting[],
    guess: RunRow | null | undefined,
  ): Promise<void> {
    for (;; guess = undefined) {
      const found: Found | undefined = guess === undefined
        ? await journal.read(run, updates.flatMap(({ keys = [] }) => keys))
        : guess
        ? { row: guess, ownerIsAlive: true, present: [] }
        : undefined;
      const owner = found?.row.owner;
      const isOther = owner !== undefined && owner !== this.access.owner;
      const draft = new Draft(found, isOther && (found!.ownerIsAlive || !leasesHold));
      const results = updates.map(({ change }) => change(draft));
      const [next, items] = draft.toWrite();
      const { isChanged, added, details: { count } } = draft;
      // Only a write proves a guess right.
      if (isChanged ? !await journal.write(run, next, items) : guess !== undefined) continue;
      const row = isChanged ? next : { ...next, version: draft.row.version };
      return updates.forEach(({ resolve }, at) =>
        resolve({ result: results[at], row, count, added })
      );
    }
  }
}
