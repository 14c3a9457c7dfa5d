// What Warren's own features cost or gain, against Warren without them.

import { freePort } from "../host/cli/local_broker/mod.ts";
import { type Contender, warren } from "./contenders.ts";
import { calling, drain } from "./speed.ts";
import type { Row } from "./table.ts";

const SLOW_IO = "(input) => new Promise((resolve) => setTimeout(resolve, 5, input))";

/** Scraped fifteen times as often as Prometheus usually would. */
const SCRAPED: Contender = {
  name: "With metrics, scraped each second",
  async start(task) {
    const port = await freePort();
    const host = await warren("", { env: { WARREN_ADMIN_PORT: `${port}` } }).start(task);
    const scrape = async (): Promise<void> => {
      const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      if (!text.includes("warren_")) throw new Error("The host gave no metrics");
    };
    let latest = scrape();
    const timer = setInterval(() => latest = scrape(), 1000);
    return {
      pid: host.pid,
      async [Symbol.asyncDispose](): Promise<void> {
        clearInterval(timer);
        await latest;
        await host[Symbol.asyncDispose]();
      },
    };
  },
};

export const FEATURE_ROWS: Row[] = [{
  key: "idempotency",
  title: "RPC with `idempotency` on SQLite",
  unit: "calls/s",
  entries: calling({}, warren("Without"), warren("With", { config: { idempotency: true } })),
}, {
  key: "batch",
  title: "Draining with 5 ms of I/O a call, one call at a time",
  unit: "events/s",
  entries: [
    ["Single messages", (driver) => drain(driver, warren("", { handler: SLOW_IO }), 200, 1)],
    ["Batches of 100", (driver) => {
      const batched = warren("", { handler: SLOW_IO, config: { batch: { size: 100 } } });
      return drain(driver, batched, 60_000, 100);
    }],
  ],
}, {
  key: "metrics",
  title: "RPC and the cost of metrics",
  unit: "calls/s",
  entries: calling(
    {},
    warren("Nothing counted", { preload: import.meta.resolve("./without_stats.ts") }),
    SCRAPED,
  ),
}];
