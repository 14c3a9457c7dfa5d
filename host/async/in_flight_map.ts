/**
 * A map for entries that come and go thousands of times a second, in the order of insertion.
 *
 * When V8 rehashes a `Map`, the old table keeps its values and points to the new one. Once one such
 * table is in the old generation, every value that passes through the map is promoted too, with all
 * that it refers to. So each value is in a cell here, which is emptied when the entry is deleted.
 */
export class InFlightMap<Key, Value> {
  readonly #cells = new Map<Key, { value: Value | undefined }>();

  get size(): number {
    return this.#cells.size;
  }

  get(key: Key): Value | undefined {
    return this.#cells.get(key)?.value;
  }

  set(key: Key, value: Value): void {
    this.#cells.set(key, { value });
  }

  has(key: Key): boolean {
    return this.#cells.has(key);
  }

  /** True if there was such an entry. */
  delete(key: Key): boolean {
    const cell = this.#cells.get(key);
    if (cell) cell.value = undefined;
    return this.#cells.delete(key);
  }

  clear(): void {
    this.#cells.clear();
  }

  keys(): MapIterator<Key> {
    return this.#cells.keys();
  }

  *values(): Generator<Value> {
    for (const { value } of this.#cells.values()) yield value!;
  }
}
