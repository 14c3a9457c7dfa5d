// What the order with each number is, what is sent for it and when, and how it must end.

/**
 * Each kind's share of every twenty orders, and the state and error code that it ends with. The rest
 * are the messages that are sent `first`, once the order is `reserved`, and once it has `ended`.
 */
const MIX = {
  "paid early": { share: 5, state: "done", first: [paid, start, start], ended: [start] },
  "paid late": { share: 7, state: "done", reserved: [paid, start, paid], ended: [paid] },
  "unpaid": { share: 2, state: "failed", code: "unpaid", ended: [paid, start] },
  "unshippable": { share: 2, state: "failed", code: "unshippable", reserved: [paid] },
  "cancelled unpaid": {
    share: 2,
    state: "cancelled",
    code: "cancelled",
    reserved: [cancel],
    ended: [paid],
  },
  "cancelled at work": {
    share: 2,
    state: "cancelled",
    code: "cancelled",
    reserved: [paid, cancel],
    ended: [start],
  },
};
const KINDS = Object.entries(MIX).flatMap(([kind, { share }]) => Array(share).fill(kind));

export function orderOf(n) {
  const kind = KINDS[n * 7 % KINDS.length];
  return { kind, cents: 100 + n, first: [start, start], ...MIX[kind] };
}

/** `moment` is "first", "reserved" or "ended". */
export const messagesAt = (moment, n) => (orderOf(n)[moment] ?? []).map((message) => message(n));

function start(n) {
  const properties = { replyTo: "order.replies", correlationId: `${n}` };
  return message({ n, kind: orderOf(n).kind }, properties);
}

function paid(n) {
  const headers = { "warren-run": `${n}`, "warren-event": "paid" };
  return message(orderOf(n).cents, { headers, messageId: `paid ${n}` });
}

function cancel(n) {
  return message(null, { headers: { "warren-run": `${n}`, "warren-control": "cancel" } });
}

function message(body, properties) {
  return {
    queue: "order",
    text: JSON.stringify(body),
    properties: { persistent: true, contentType: "application/json", ...properties },
  };
}
