// Order workflows, with duplicate starts, early and late events, cancels, invokes and sleeps.

import { join } from "node:path";
import { decodeEntry, partsOf } from "../../../../host/message/workflow/entry.ts";
import { open } from "../../../support/stores.js";
import { parse } from "../ledger.js";
import { preloading } from "../world.js";
import { faultsOf } from "./audit.js";
import { OrderLedger } from "./ledger.js";
import { messagesAt, orderOf } from "./messages.js";

const QUEUES = ["order.replies", "order.reserved", "order.surveys"];
const READ_TOGETHER = 250;

/** `broken`: the hosts forget some of what a journal holds. The slowest steps take `pause` ms. */
export function orders({ count, broken, pause = 40 }) {
  const ledger = new OrderLedger();
  return {
    count,
    ledger,
    folder: import.meta.dirname,
    functions: ["order", "label"],
    queues: QUEUES,
    traces: [...QUEUES, "order.dead", "label.dead"],
    faults: ["worker", "host", "node", "database", "cut", "purge", "edit"],
    schema: "CREATE TABLE charges (n int, cents int)",
    env: { PAUSE: pause },
    warren: broken ? preloading(join(import.meta.dirname, "forget.js")) : undefined,
    messagesOf: (n) => messagesAt("first", n),
    followUps: ledger.followUps,
    audit: (world) => audit(world, ledger, count),
  };
}

async function audit({ database, witnessed, purged }, ledger, count) {
  const byOrder = (list) => Map.groupBy(list, ({ n }) => n);
  const executions = byOrder(witnessed());
  const charges = byOrder((await database.query("TABLE charges")).rows);
  const { rows: [{ scope } = {}] } = await database.query("SELECT scope FROM warren_runs LIMIT 1");
  await using store = await open(database.url);
  const figures = { states: {}, recorded: 0, reruns: 0, lateAdditions: 0, purged };

  for await (const { n, row, entries } of runsIn(store, scope, count)) {
    ledger.progressed = Date.now();
    const run = {
      state: row?.state,
      failedUndos: parse(row?.details)?.failedUndos,
      recorded: entries.flatMap(endedStepIn),
      executions: executions.get(n) ?? [],
      charges: (charges.get(n) ?? []).map(({ cents }) => cents),
      reserved: ledger.reserved.has(n),
      surveyed: ledger.surveyed.has(n),
    };
    const faults = [...faultsOf(n, run)];
    if (faults.length > 0) {
      const journal = entries.map(({ kind, operation = "" }) => `${kind} ${operation}`.trim());
      ledger.reject(`Order ${n} (${orderOf(n).kind}) ${faults.join(", ")}: ${journal.join("; ")}`);
    }

    const finished = run.executions.filter(({ fails }) => !fails).map(({ name }) => name);
    const waited = entries.find(({ kind }) => kind === "began")?.at;
    figures.states[run.state] = (figures.states[run.state] ?? 0) + 1;
    figures.recorded += run.recorded.length;
    figures.reruns += finished.length - new Set(finished).size;
    // The run had passed the place of a step when an edit added it.
    if (run.recorded.some(({ name, at }) => name.startsWith("step check") && at > waited)) {
      figures.lateAdditions++;
    }
  }
  return figures;
}

/** Reads many runs at a time, since the store answers those with one query. */
async function* runsIn({ journal }, scope, count) {
  const read = async (n) => {
    const run = { scope, id: `${n}` };
    const [found, items] = await Promise.all([journal.read(run, []), journal.items(run, 0)]);
    return { n, row: found?.row, entries: items.map(({ data }) => decodeEntry(data)) };
  };
  for (let from = 0; from < count; from += READ_TOGETHER) {
    const length = Math.min(READ_TOGETHER, count - from);
    yield* await Promise.all(Array.from({ length }, (_, at) => read(from + at)));
  }
}

function endedStepIn({ kind, operation, at, content }) {
  if (kind !== "done" && kind !== "failed") return [];
  const { type, name } = partsOf(operation);
  if (type !== "step" && type !== "undo") return [];
  return [{ name: `${type} ${name}`, at, token: parse(new TextDecoder().decode(content.body)) }];
}
