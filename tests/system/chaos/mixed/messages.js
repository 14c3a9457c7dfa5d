// What the message with each number is. Everything about it follows from that number.

/** Each kind's function, and its share of every hundred messages. */
const MIX = {
  "event": ["job", 40],
  "flaky event": ["job", 1],
  "delayed": ["job", 2],
  "slow": ["job", 2],
  "doomed": ["job", 1],
  "request": ["job", 39],
  "flaky request": ["job", 1],
  "ordered": ["ordered", 4],
  "idempotent request": ["once", 2],
  "batched event": ["batched", 2],
  "batched request": ["batched", 2],
  "limited": ["limited", 1],
  "guarded": ["guarded", 1],
  "call by name": ["caller", 1],
  "call by key": ["caller", 1],
};
const KINDS = Object.entries(MIX).flatMap(([kind, [, share]]) => Array(share).fill(kind));

export const FUNCTIONS = [...new Set(Object.values(MIX).map(([name]) => name)), "callee"];

/**
 * No two of this many consecutive messages share an order key. A sender that has no more than these
 * unconfirmed cannot change a key's order by repeating some.
 */
export const KEY_SPAN = 500;

const baseKindOf = (n) => KINDS[n * 37 % 100];

export const functionOf = (n) => MIX[baseKindOf(n)][0];

export function kindOf(n) {
  const kind = baseKindOf(n);
  if (kind !== "ordered") return kind;
  return { 3: "ordered flaky", 11: "ordered doomed" }[n % 31] ?? kind;
}

export const orderKeyOf = (n) => n % KEY_SPAN;

/** The two idempotent requests of each hundred are duplicates of each other. */
export const idempotencyKeyOf = (n) => Math.floor(n / 100);

export function messageOf(n) {
  const [queue, kind] = [functionOf(n), kindOf(n)];
  const properties = {
    persistent: true,
    ...kind.endsWith("request") && { replyTo: "replies", correlationId: `c${n}` },
    ...queue === "once" && { messageId: `m${idempotencyKeyOf(n)}` },
  };
  const body = queue === "once"
    ? { key: idempotencyKeyOf(n) }
    : { n, kind, ...queue === "ordered" && { key: orderKeyOf(n) } };
  return { queue, text: JSON.stringify(body), properties };
}
