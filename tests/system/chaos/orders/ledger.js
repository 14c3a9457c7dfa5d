// An order's trace is the reply to its start, which comes when its run has ended.

import { Ledger, parse } from "../ledger.js";
import { messagesAt, orderOf } from "./messages.js";

export class OrderLedger extends Ledger {
  /** Events, cancels and repeated starts that are now due. */
  followUps = [];
  /** The orders whose first step's publication has arrived, and those whose run's has. */
  reserved = new Set();
  surveyed = new Set();

  constructor() {
    super(() => "order");
  }

  trace(queue, { content, properties: { correlationId, headers = {} } }) {
    const text = `${content}`;
    const n = queue === "order.replies" ? Number(correlationId) : parse(text)?.n;
    if (!this.wasSent(n) || queue.endsWith(".dead")) return this.reject(`${queue}: ${text}`);
    if (queue === "order.surveys") return void this.surveyed.add(n);
    if (queue === "order.reserved") {
      if (!this.reserved.has(n)) this.followUps.push(...messagesAt("reserved", n));
      return void this.reserved.add(n);
    }
    const { code, cents } = orderOf(n);
    const result = JSON.stringify({ n, cents, labels: [`label ${n}.1`, `label ${n}.2`] });
    if (code ? headers["warren-error"] !== code : text !== result) {
      return this.reject(`Order ${n} was answered with ${text}`);
    }
    if (this.accept(n)) this.followUps.push(...messagesAt("ended", n));
  }
}
