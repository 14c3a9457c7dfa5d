// What was sent, and what came of it. It keeps one byte for each number. Each scenario extends it with
// `trace(queue, message)`, which judges what the reader has found.

const [SENT, CONFIRMED, TRACED] = [1, 2, 4];

export class Ledger {
  #marks = new Uint8Array(1024);
  #confirmed = 0;
  #wrong = [];
  #duplicates = 0;
  #functionOf;
  /** For each function, how many confirmed messages have left no trace yet. */
  #outstanding = new Map();
  /** When a message last left its first trace, or an audit got further. */
  progressed = Date.now();

  /** `functionOf` names the function that a number is sent to. */
  constructor(functionOf) {
    this.#functionOf = functionOf;
  }

  /** A trace may come before the confirm does. */
  send(n) {
    this.#mark(n, SENT);
  }

  wasSent(n) {
    return this.#has(n, SENT);
  }

  confirm(n) {
    this.send(n);
    if (!this.#mark(n, CONFIRMED)) return;
    this.#confirmed++;
    if (!this.#has(n, TRACED)) this.#count(n, 1);
  }

  /** Enters a right trace. True if it is the first for its number. */
  accept(n) {
    if (!this.#mark(n, TRACED)) {
      this.#duplicates++;
      return false;
    }
    this.progressed = Date.now();
    if (this.#has(n, CONFIRMED)) this.#count(n, -1);
    return true;
  }

  reject(description) {
    this.#wrong.push(description);
  }

  /** How many confirmed messages of the named functions, or of all, have left no trace yet. */
  outstanding(names = [...this.#outstanding.keys()]) {
    return names.reduce((sum, name) => sum + (this.#outstanding.get(name) ?? 0), 0);
  }

  report() {
    const lost = [];
    for (let n = 0; n < this.#marks.length; n++) {
      if (this.#has(n, CONFIRMED) && !this.#has(n, TRACED)) lost.push(n);
    }
    return { confirmed: this.#confirmed, lost, wrong: this.#wrong, duplicates: this.#duplicates };
  }

  #count(n, change) {
    const name = this.#functionOf(n);
    this.#outstanding.set(name, this.outstanding([name]) + change);
  }

  #has(n, mark) {
    return (this.#marks[n] & mark) !== 0;
  }

  /** False if it had that mark already. */
  #mark(n, mark) {
    if (this.#has(n, mark)) return false;
    if (n >= this.#marks.length) {
      const larger = new Uint8Array(2 * n);
      larger.set(this.#marks);
      this.#marks = larger;
    }
    this.#marks[n] |= mark;
    return true;
  }
}

export function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
