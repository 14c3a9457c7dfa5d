// What each transfer is, and what must come of it: one receipt, and its cents moved once.

import { Ledger, parse } from "../ledger.js";

export const ACCOUNTS = 1000;

/** A flaky transfer fails once, and a doomed one for good, with half of its writes made. */
export function transferOf(n) {
  const from = n * 7 % ACCOUNTS;
  const to = (from + 1 + n % 997) % ACCOUNTS;
  const kind = { 13: "flaky", 57: "doomed" }[n % 101] ?? "plain";
  return { n, kind, from, to, cents: 1 + n * 31 % 9973 };
}

export class TransferLedger extends Ledger {
  /** The first receipt for each transfer, with its `messageId`. */
  #receipts = new Map();

  constructor() {
    super(() => "transfer");
  }

  trace(queue, { content, properties }) {
    const text = `${content}`;
    const n = parse(text)?.n;
    if (this.wasSent(n) && this.#isRight(n, queue, text, properties)) this.accept(n);
    else this.reject(`${queue}: ${text}`);
  }

  /** Compares the rows of `accounts` with the first `count` transfers. Gives how many are off. */
  balance(rows, count) {
    const due = Array.from({ length: ACCOUNTS }, () => ({ cents: 0, moves: 0 }));
    for (let n = 0; n < count; n++) {
      const { kind, from, to, cents } = transferOf(n);
      if (kind === "doomed") continue;
      due[from].cents -= cents;
      due[to].cents += cents;
      for (const id of [from, to]) due[id].moves++;
    }
    const show = ({ cents, moves } = {}) => `${cents} cents after ${moves} moves`;
    const found = new Map(rows.map((row) => [row.id, show(row)]));
    const off = [...due.keys()].filter((id) => found.get(id) !== show(due[id]));
    for (const id of off) this.reject(`Account ${id} has ${found.get(id)}, not ${show(due[id])}`);
    return off.length;
  }

  #isRight(n, queue, text, { messageId, headers = {} }) {
    if (transferOf(n).kind === "doomed") {
      return queue === "transfer.dead" && headers["warren-error"] === "doomed";
    }
    if (queue !== "receipts") return false;
    const receipt = `${messageId} ${text}`;
    if (!this.#receipts.has(n)) this.#receipts.set(n, receipt);
    return this.#receipts.get(n) === receipt;
  }
}
