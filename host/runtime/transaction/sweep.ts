// Deletes expired inbox rows. Only commits add rows, so only a commit starts a sweep: nothing polls.

import type { Pool } from "../../api/transaction.ts";
import { sleep } from "../../async/sleep.ts";
import { writeLog } from "../log.ts";
import type { Client } from "./client.ts";
import { SWEEP, SWEEP_SIZE } from "./inbox_sql.ts";

/** The least time between two sweeps by one worker, and between two batches, in milliseconds. */
const INTERVAL = 10_000;
const PAUSE = 20;

const nextSweep = new WeakMap<Pool, number>();

export async function sweepSoon(pool: Pool): Promise<void> {
  if (performance.now() < (nextSweep.get(pool) ?? 0)) return;
  nextSweep.set(pool, Infinity);
  let wait = INTERVAL;
  try {
    while ((await (pool as Pool & Client).query(SWEEP)).rowCount === SWEEP_SIZE) await sleep(PAUSE);
  } catch (error) {
    // An error of PostgreSQL's own, such as a missing grant, would otherwise fill the disk unseen.
    if (Object(error).severity === "ERROR") {
      const message = `Expired rows of warren_inbox cannot be deleted: ${error}`;
      writeLog({ level: "warn", message, fields: { event: "sweep_failed" } }, undefined);
      wait = 60 * INTERVAL;
    }
  }
  nextSweep.set(pool, performance.now() + wait);
}
