/**
 * A map for entries that come and go thousands of times a second, in the order of insertion. Its
 * keys are Warren's own counters and ids.
 *
 * A `Map` makes a new table every few deletions, in the generation of the last. So a long-lived one
 * fills V8's old generation, and promotes each value that passes through it, with all that it
 * refers to. Here an entry is one small object, and nothing points to it once it is deleted.
 */
export class InFlightMap<Key extends number | string, Value> {
  #buckets: (Entry<Key, Value> | undefined)[] = emptyBuckets(FEWEST_BUCKETS);
  #oldest?: Entry<Key, Value>;
  #newest?: Entry<Key, Value>;
  #size = 0;
  #serial = 0;

  get size(): number {
    return this.#size;
  }

  /** The oldest entry. */
  get first(): { readonly key: Key; readonly value: Value } | undefined {
    return this.#oldest;
  }

  get(key: Key): Value | undefined {
    return this.#find(key)?.value;
  }

  has(key: Key): boolean {
    return this.#find(key) !== undefined;
  }

  /** `key` must not be in the map. */
  set(key: Key, value: Value): void {
    if (++this.#size > this.#buckets.length) this.#resize(4 * this.#buckets.length);
    const entry = new Entry(key, value, ++this.#serial, this.#newest);
    if (this.#newest) this.#newest.newer = entry;
    else this.#oldest = entry;
    this.#file(this.#newest = entry);
  }

  /** True if there was such an entry. */
  delete(key: Key): boolean {
    const bucket = this.#bucketOf(key);
    let entry = this.#buckets[bucket];
    let before: typeof entry;
    for (; entry && entry.key !== key; entry = entry.inBucket) before = entry;
    if (!entry) return false;
    const { older, newer, inBucket } = entry;
    if (before) before.inBucket = inBucket;
    else this.#buckets[bucket] = inBucket;
    if (older) older.newer = newer;
    else this.#oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    entry.older = entry.newer = entry.inBucket = undefined;
    entry.deleted = true;
    if (--this.#size === 0 && this.#buckets.length > MOST_IDLE_BUCKETS) {
      this.#resize(FEWEST_BUCKETS);
    }
    return true;
  }

  clear(): void {
    while (this.#oldest) this.delete(this.#oldest.key);
  }

  /** As with a `Map`, entries may be added and deleted meanwhile. */
  *values(): Generator<Value> {
    for (let entry = this.#oldest; entry;) {
      const { older, serial } = entry;
      yield entry.value;
      if (!entry.deleted) entry = entry.newer;
      else {
        entry = older && !older.deleted ? older : this.#oldest;
        while (entry && entry.serial < serial) entry = entry.newer;
      }
    }
  }

  #find(key: Key): Entry<Key, Value> | undefined {
    let entry = this.#buckets[this.#bucketOf(key)];
    while (entry && entry.key !== key) entry = entry.inBucket;
    return entry;
  }

  #bucketOf(key: Key): number {
    return (typeof key === "number" ? key : hashOf(key)) & this.#buckets.length - 1;
  }

  #file(entry: Entry<Key, Value>): void {
    const bucket = this.#bucketOf(entry.key);
    entry.inBucket = this.#buckets[bucket];
    this.#buckets[bucket] = entry;
  }

  #resize(count: number): void {
    this.#buckets = emptyBuckets(count);
    for (let entry = this.#oldest; entry; entry = entry.newer) this.#file(entry);
  }
}

/** Both are powers of two. */
const FEWEST_BUCKETS = 4;
const MOST_IDLE_BUCKETS = 1024;

class Entry<Key, Value> {
  newer?: Entry<Key, Value>;
  inBucket?: Entry<Key, Value>;
  deleted = false;

  constructor(
    readonly key: Key,
    readonly value: Value,
    readonly serial: number,
    public older?: Entry<Key, Value>,
  ) {}
}

function emptyBuckets(count: number): undefined[] {
  return Array(count).fill(undefined);
}

function hashOf(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash, 31) + key.charCodeAt(at) | 0;
  return hash;
}
