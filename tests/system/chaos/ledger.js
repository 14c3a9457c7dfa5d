// What was sent, and what came of it. It keeps one byte for each plain message.

import { HELD, RATE } from "./functions/_rate.js";
import {
  functionOf,
  FUNCTIONS,
  idempotencyKeyOf,
  kindOf,
  messageOf,
  orderKeyOf,
} from "./messages.js";

/** Each message must leave its trace in one of these queues. */
export const TRACES = ["results", "replies", ...FUNCTIONS.map((name) => `${name}.dead`)];

const [SENT, CONFIRMED, TRACED, SEQUENCED] = [1, 2, 4, 8];

/** A message that each of the two hosts holds may have taken its token long before it begins. */
const LARGEST_BURST = RATE.burst + 2 * HELD;

export class Ledger {
  #marks = new Uint8Array(1024);
  #confirmed = 0;
  #wrong = [];
  #duplicates = 0;
  /** For each function, how many confirmed messages have left no trace yet. */
  #outstanding = Object.fromEntries(FUNCTIONS.map((name) => [name, 0]));
  /** The first reply for each idempotency key. */
  #tokens = new Map();
  /** When each rate-limited message began. */
  #starts = [];
  /** The highest number so far for each order key. */
  #latest = new Map();
  #sequenced = 0;
  #outOfOrder = [];
  /** When a message last left its first trace. */
  progressed = Date.now();

  /** A trace may come before the confirm does. */
  send(n) {
    this.#mark(n, SENT);
  }

  confirm(n) {
    this.send(n);
    if (!this.#mark(n, CONFIRMED)) return;
    this.#confirmed++;
    if (!this.#has(n, TRACED)) this.#outstanding[functionOf(n)]++;
  }

  trace(queue, { content, properties }) {
    const text = `${content}`;
    const n = queue === "replies" ? Number(properties.correlationId?.slice(1)) : parse(text)?.n;
    if (!this.#has(n, SENT) || !this.#isRight(n, queue, text, properties)) {
      return void this.#wrong.push(`${queue}: ${text}`);
    }
    if (!this.#mark(n, TRACED)) return void this.#duplicates++;
    this.progressed = Date.now();
    if (this.#has(n, CONFIRMED)) this.#outstanding[functionOf(n)]--;
    if (functionOf(n) === "limited") this.#starts.push(Number(properties.headers?.began));
  }

  /**
   * Takes the ordered function's results in the order of their queue. Only a message's first counts,
   * since a rerun or the sender's repeat may come at any time. A dead letter leaves a gap.
   */
  sequence(n) {
    if (!this.#mark(n, SEQUENCED)) return;
    this.#sequenced++;
    const latest = this.#latest.get(orderKeyOf(n));
    if (n < latest) this.#outOfOrder.push(`${n} after ${latest}`);
    else this.#latest.set(orderKeyOf(n), n);
  }

  /** How many confirmed messages of the named functions have left no trace yet. */
  outstanding(names = FUNCTIONS) {
    return names.reduce((sum, name) => sum + this.#outstanding[name], 0);
  }

  report() {
    const lost = [];
    for (let n = 0; n < this.#marks.length; n++) {
      if (this.#has(n, CONFIRMED) && !this.#has(n, TRACED)) lost.push(n);
    }
    const burst = largestBurst(this.#starts);
    const tooFast = burst <= LARGEST_BURST ? [] : [`limited: ${burst} runs ahead of its rate`];
    return {
      confirmed: this.#confirmed,
      lost,
      wrong: [...this.#wrong, ...tooFast],
      sequenced: this.#sequenced,
      outOfOrder: this.#outOfOrder,
      duplicates: this.#duplicates,
    };
  }

  #isRight(n, queue, text, { correlationId, headers = {} }) {
    const kind = kindOf(n);
    if (kind.endsWith("doomed")) {
      return queue === `${functionOf(n)}.dead` && headers["warren-error"] === "doomed" &&
        text === messageOf(n).text;
    }
    const inPlace = kind.endsWith("request")
      ? queue === "replies" && correlationId === `c${n}`
      : queue === "results";
    if (!inPlace) return false;
    if (functionOf(n) !== "once") return text === JSON.stringify({ n, value: n * 7 + 1 });

    const { key, token } = parse(text) ?? {};
    if (key !== idempotencyKeyOf(n) || !token) return false;
    if (!this.#tokens.has(key)) this.#tokens.set(key, token);
    return this.#tokens.get(key) === token;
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

/** The smallest token bucket, filled at `RATE`, that would have allowed runs at these times. */
function largestBurst(times) {
  let [owed, largest, before] = [0, 0, -Infinity];
  for (const time of times.toSorted((a, b) => a - b)) {
    owed = Math.max(0, owed - (time - before) * RATE.limit / RATE.per) + 1;
    largest = Math.max(largest, owed);
    before = time;
  }
  return Math.floor(largest);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
