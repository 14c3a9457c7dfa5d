// What was sent, and what came of it.

/** Out of every hundred messages. */
const MIX = {
  "event": 44,
  "request": 44,
  "flaky event": 2,
  "flaky request": 2,
  "delayed": 4,
  "slow": 2,
  "doomed": 2,
};
const KINDS = Object.entries(MIX).flatMap(([kind, share]) => Array(share).fill(kind));

/** Each message must leave its trace in one of these queues. */
export const TRACES = ["results", "replies", "job.dead"];

export const kindOf = (n) => KINDS[n * 37 % 100];

export class Ledger {
  #confirmed = new Set();
  #traced = new Set();
  #wrong = [];
  #duplicates = 0;

  confirm(n) {
    this.#confirmed.add(n);
  }

  trace(queue, { content, properties }) {
    const { n } = JSON.parse(content);
    if (!this.#confirmed.has(n) || !isRight(n, queue, `${content}`, properties)) {
      this.#wrong.push(`${queue}: ${content}`);
    } else if (this.#traced.has(n)) this.#duplicates++;
    else this.#traced.add(n);
  }

  get outstanding() {
    return this.#confirmed.size - this.#traced.size;
  }

  report() {
    return {
      confirmed: this.#confirmed.size,
      lost: [...this.#confirmed.difference(this.#traced)],
      wrong: this.#wrong,
      duplicates: this.#duplicates,
    };
  }
}

function isRight(n, queue, text, { correlationId, headers = {} }) {
  const kind = kindOf(n);
  if (kind === "doomed") {
    return queue === "job.dead" && headers["warren-error"] === "doomed" &&
      text === JSON.stringify({ n, kind });
  }
  return text === JSON.stringify({ n, value: n * 7 + 1 }) &&
    (kind.endsWith("request")
      ? queue === "replies" && correlationId === `c${n}`
      : queue === "results");
}
