// What the mixed messages must leave behind: a right trace, in order, and within the rate limit.

import { Ledger, parse } from "../ledger.js";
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

/** A message that each of the two hosts holds may have taken its token long before it begins. */
const LARGEST_BURST = RATE.burst + 2 * HELD;

export class MixedLedger extends Ledger {
  /** The first reply for each idempotency key. */
  #tokens = new Map();
  /** When each rate-limited message began. */
  #starts = [];
  /** The highest number so far for each order key. */
  #latest = new Map();
  #sequenced = new Set();
  #outOfOrder = [];

  constructor() {
    super(functionOf);
  }

  trace(queue, { content, properties }) {
    const text = `${content}`;
    const n = queue === "replies" ? Number(properties.correlationId?.slice(1)) : parse(text)?.n;
    if (!this.wasSent(n) || !this.#isRight(n, queue, text, properties)) {
      return this.reject(`${queue}: ${text}`);
    }
    if (this.accept(n) && functionOf(n) === "limited") {
      this.#starts.push(Number(properties.headers?.began));
    }
  }

  /**
   * Takes the ordered function's results in the order of their queue. Only a message's first counts,
   * since a rerun or the sender's repeat may come at any time. A dead letter leaves a gap.
   */
  sequence(n) {
    if (this.#sequenced.has(n)) return;
    this.#sequenced.add(n);
    const latest = this.#latest.get(orderKeyOf(n));
    if (n < latest) this.#outOfOrder.push(`${n} after ${latest}`);
    else this.#latest.set(orderKeyOf(n), n);
  }

  report() {
    const report = super.report();
    const burst = largestBurst(this.#starts);
    const tooFast = burst <= LARGEST_BURST ? [] : [`limited: ${burst} runs ahead of its rate`];
    return {
      ...report,
      wrong: [...report.wrong, ...tooFast],
      sequenced: this.#sequenced.size,
      outOfOrder: this.#outOfOrder,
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
