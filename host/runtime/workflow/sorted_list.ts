/** Items that leave in the order of `compare`, and of their arrival where that finds them equal. */
export class SortedList<Item> {
  /** The first to leave is last, where taking it moves no other. */
  readonly #items: Item[] = [];
  readonly #compare: (a: Item, b: Item) => number;

  constructor(compare: (a: Item, b: Item) => number) {
    this.#compare = compare;
  }

  get first(): Item | undefined {
    return this.#items.at(-1);
  }

  add(item: Item): void {
    let [low, high] = [0, this.#items.length];
    while (low < high) {
      const middle = low + high >>> 1;
      if (this.#compare(this.#items[middle], item) > 0) low = middle + 1;
      else high = middle;
    }
    this.#items.splice(low, 0, item);
  }

  take(): Item | undefined {
    return this.#items.pop();
  }

  /** In the order in which they would leave. */
  toArray(): Item[] {
    return this.#items.toReversed();
  }

  /** Call after a change to what `compare` reads. */
  resort(): void {
    this.#items.sort((a, b) => this.#compare(b, a));
  }
}
