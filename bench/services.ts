// Rows for what a whole service does: call chains, databases, workflows and Celery's tasks.

import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { taskMessage } from "../tests/support/celery.js";
import { postgres } from "../tests/support/postgres.js";
import { need, PYTHON } from "../tests/support/programs.js";
import { BASELINE, type Contender, peer, startHost, type Task } from "./contenders.ts";
import { type Driver, orders, type Traffic } from "./driver.ts";
import { descendantsOf, pssOf, type Running, together } from "./processes.ts";
import { calling } from "./speed.ts";
import type { Row } from "./table.ts";

/** Starts a contender on a PostgreSQL of its own, with the table `orders`. */
function onPostgres(name: string, start: (task: Task) => Promise<Running>): Contender {
  return {
    name,
    start: (task) =>
      together(async (parts) => {
        const { url: database, query } = parts.use(await postgres());
        await query("CREATE TABLE orders (id integer)");
        return [parts.use(await start({ ...task, database }))];
      }),
  };
}

function functionOf({ queue, prefetch }: Task, config: string, handler: string): string {
  return `export const config = { queue: "${queue}", concurrency: ${prefetch}, ${config} };
    export default ${handler};`;
}

const poolOf = ({ database }: Task): string =>
  `import pg from "npm:pg@8.23.1";
  export const pool = new pg.Pool({ connectionString: "${database}" });`;

const CHAIN_BY_HAND: Contender = {
  name: "Three consumers by hand",
  start: (task) =>
    together(async (parts) => {
      const [second, third] = [`${task.queue}.2`, `${task.queue}.3`];
      const relay = peer("", "relay.js");
      return [
        parts.use(await BASELINE.start({ ...task, queue: third })),
        parts.use(await relay.start({ ...task, queue: second, next: third })),
        parts.use(await relay.start({ ...task, next: second })),
      ];
    }),
};

function chainIn(name: string, config: string): Contender {
  const link = (task: Task, suffix: string, handler: string): string =>
    functionOf({ ...task, queue: task.queue + suffix }, config, handler);
  return {
    name,
    start: (task) =>
      startHost(task.url, {
        "first.js": link(task, "", `(input, { call }) => call("second", input)`),
        "second.js": link(task, ".2", `(input, { call }) => call("third", input)`),
        "third.js": link(task, ".3", "(input) => input"),
      }),
  };
}

const TRANSACTION = onPostgres("Warren", (task) => {
  const handler = `async (order, { tx }) => {
    await tx.query("INSERT INTO orders VALUES ($1)", [order.id]);
    return order;
  }`;
  return startHost(task.url, {
    "work.js": poolOf(task) + functionOf(task, "transaction: pool", handler),
  });
});

const WORKFLOW = onPostgres("Warren", (task) => {
  const handler = `async (input, { step }) => {
    for (const name of ["one", "two", "three"]) input = await step(name, () => input);
    return input;
  }`;
  const files = { "work.js": functionOf(task, "workflow: true", handler) };
  return startHost(task.url, files, { env: { WARREN_STORE: task.database! } });
});

const CELERY: Contender = {
  name: "Celery's worker",
  async start(task) {
    await need("celery");
    const cores = navigator.hardwareConcurrency;
    return await peer("", "celery_worker.py", [PYTHON]).start({ ...task, cores });
  },
};

const AS_CELERY: Contender = {
  name: "Warren",
  start: (task) =>
    startHost(task.url, {
      "work.js": functionOf(task, 'envelope: "celery"', "({ args }) => args[0]"),
    }),
};

/** The message of `send_task("work", [order])`, with the serial number as the task's id. */
function celeryTasks(): Traffic {
  const { request, contentType } = orders();
  const { body, properties } = taskMessage("work", ["ORDER"] as never[]);
  const [before, after] = body.toString().split('"ORDER"');
  return {
    contentType,
    request: (serial) => Buffer.from(`${before}${request(serial)}${after}`),
    properties: (id) => ({ ...properties, headers: { ...properties.headers, id, root_id: id } }),
    accepts(serial, reply) {
      const { status, result } = JSON.parse(reply.toString());
      return status === "SUCCESS" && JSON.stringify(result) === request(serial).toString();
    },
  };
}

/** The host and its workers, a second after 20 functions have each had 10 calls at once. */
async function afterBurst(driver: Driver, config: string): Promise<number> {
  await using cleanup = new AsyncDisposableStack();
  const { url: database } = cleanup.use(await postgres({ settings: { max_connections: 250 } }));
  const files: Record<string, string> = { "_db.js": poolOf({ database } as Task) };
  const queues: string[] = [];
  while (queues.length < 20) {
    const { name: queue } = cleanup.use(await driver.queue());
    const handler = `(order) => pool.query("SELECT pg_sleep(0.01)").then(() => order)`;
    files[`f${queues.push(queue)}.js`] = `import { z } from "npm:zod@4.6.7";
      import { pool } from "./_db.js";
      ${
      functionOf({ queue, prefetch: 32 } as Task, `input: z.looseObject({}), ${config}`, handler)
    }`;
  }
  const { pid } = cleanup.use(await startHost(driver.url, files));
  await driver.call(queues, orders(), 200, 0);
  await sleep(1000);
  return pssOf(pid, ...descendantsOf(pid));
}

export const SERVICE_ROWS: Row[] = [{
  key: "chain",
  title: "A chain of three nested calls, 200 in flight",
  unit: "calls/s",
  entries: calling(
    { moreQueues: [".2", ".3"] },
    CHAIN_BY_HAND,
    chainIn("Warren", ""),
    chainIn("Warren, in one group", 'group: "chain"'),
  ),
}, {
  key: "transaction",
  title: "`transaction`, one insert",
  unit: "calls/s",
  entries: calling(
    { prefetch: 32 },
    onPostgres("amqplib and pg by hand", peer("", "inbox.js").start),
    TRANSACTION,
  ),
}, {
  key: "workflow",
  title: "Workflows of three steps, 200 in flight",
  unit: "runs/s",
  entries: calling({}, onPostgres("DBOS", peer("", "dbos.js").start), WORKFLOW),
}, {
  key: "celery",
  title: "A Celery task with a result",
  unit: "tasks/s",
  entries: calling({ traffic: celeryTasks }, CELERY, AS_CELERY),
}, {
  key: "group",
  title: "20 functions with pg and zod, after a burst",
  unit: "MB PSS",
  entries: [
    ["Ungrouped", (driver) => afterBurst(driver, "")],
    ["In one group", (driver) => afterBurst(driver, 'group: "shop"')],
  ],
  maxRounds: 1,
}];
