// Transfers between accounts through `transaction`, each sent twice.

import { ACCOUNTS, TransferLedger, transferOf } from "./ledger.js";

/**
 * `broken`: the function begins and commits by hand, without `transaction`. One transfer in ten
 * waits for `pause` ms between its two writes.
 */
export function transfers({ count, broken = false, pause = 30 }) {
  const ledger = new TransferLedger();
  // An even transfer is repeated at once, so that its two copies race. An odd one is repeated this
  // many numbers later, when it has probably committed.
  const lag = 2 * Math.ceil(count / 20);
  const repeatedAt = (n) => n % 2 === 1 && n + lag < count ? n + lag : n;
  return {
    count,
    ledger,
    folder: import.meta.dirname,
    functions: ["transfer"],
    queues: ["receipts"],
    traces: ["receipts", "transfer.dead"],
    faults: ["worker", "host", "node", "database", "cut"],
    schema: `CREATE TABLE accounts (id int PRIMARY KEY, cents int, moves int);
      INSERT INTO accounts SELECT id, 0, 0 FROM generate_series(0, ${ACCOUNTS - 1}) AS id`,
    env: { BY_HAND: broken, PAUSE: pause },
    messagesOf: (n) =>
      [n, ...[n, n - lag].filter((other) => other >= 0 && repeatedAt(other) === n)].map(messageOf),
    async audit({ database, witnessed }) {
      const { rows } = await database.query("TABLE accounts");
      const runs = witnessed();
      return {
        wrongBalances: ledger.balance(rows, count),
        reruns: runs.length - new Set(runs).size,
      };
    },
  };
}

function messageOf(n) {
  const properties = { persistent: true, messageId: `t${n}` };
  return { queue: "transfer", text: JSON.stringify(transferOf(n)), properties };
}
