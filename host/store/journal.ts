// Where workflow runs are kept. The store only compares and swaps rows: workflow/ has the rules.

/** Names one run. `scope` is its workflow, as dispatch/scope.ts writes it. */
export interface RunKey {
  scope: string;
  id: string;
}

/** What the store knows of a run. Times are in milliseconds since 1970. */
export interface RunRow {
  /** 1 for a new run, and one more at each write. */
  version: number;
  state: string;
  created: number;
  /** The host that is running it now. */
  owner?: string;
  /** When a host should wake the run, if no message has by then. */
  due?: number;
  /** When the run is to be removed, with its items. */
  expires?: number;
  /** All else about the run, in JSON. The store does not read it. */
  details: string;
}

/** One record of a run's history, such as a step's result or an event. */
export interface Item {
  /** Rises within a run. */
  position: number;
  /** Unique within a run. ASCII, and at most 100 characters. */
  key: string;
  data: Uint8Array;
}

export interface Found {
  row: RunRow;
  /** Whether `row.owner` has a lease that has not run out: see `Store.heartbeat`. */
  ownerIsAlive: boolean;
  /** Those of the keys that were asked for which the run has an item for. */
  present: string[];
}

export interface Listing {
  /** Any of these. Default: all. */
  states?: readonly string[];
  /** The last run of the page before. */
  after?: { created: number; id: string };
  limit: number;
}

/** Each operation is atomic. Operations that are started together may share one commit. */
export interface Journal {
  read(run: RunKey, keys: readonly string[]): Promise<Found | undefined>;
  /** The items whose position is above `after`, in order. */
  items(run: RunKey, after: number): Promise<Item[]>;
  /**
   * Replaces the row and adds items, provided that the stored version is the one before
   * `row.version`. A missing run has version 0. Resolves with false, having changed nothing, if it
   * is not. What it has written survives a power cut.
   */
  write(
    run: RunKey,
    row: RunRow,
    add: readonly Item[],
  ): Promise<boolean>;
  /** The ids of runs that were due by `time` and have no owner that is alive, longest due first. */
  overdue(scope: string, time: number, limit: number): Promise<string[]>;
  /** Newest first. */
  list(scope: string, listing: Listing): Promise<{ id: string; row: RunRow }[]>;
  /** How many runs are in each state that has any. */
  count(scope: string): Promise<Record<string, number>>;
  /** Removes a small batch of the runs, of any scope, that expired by `time`. Gives their number. */
  removeExpired(time: number): Promise<number>;
}

/** A journal, through the outages of its store. */
export interface JournalAccess {
  /** This host's name in the store. */
  owner: string;
  /**
   * Waits out an outage, unless `signal` aborts, and then runs `work` again. `leasesHold` is false
   * just after an outage, when a host that is alive may not yet have renewed its lease.
   */
  use<Result>(
    work: (journal: Journal, leasesHold: boolean) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result>;
}
