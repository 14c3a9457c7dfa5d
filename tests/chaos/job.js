// The function under test. Each kind of message leaves one trace: see ledger.js.

import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "warren";

export const config = {
  queue: { type: "quorum" },
  concurrency: 128,
  // A killed worker may cost a message an attempt.
  retry: { attempts: 50, delay: 100, factor: 1 },
};

export default async ({ n, kind }, { attempt, publish }) => {
  const result = { n, value: n * 7 + 1 };
  if (kind === "doomed") throw new PermanentError(`No ${n}`, { code: "doomed" });
  if (kind === "slow") await sleep(500);
  if (kind.startsWith("flaky") && attempt < 3) {
    publish("results", { n, value: "from a failed attempt" });
    throw new Error("Not yet");
  }
  if (kind.endsWith("request")) return result;
  publish("results", result, { delay: kind === "delayed" ? 100 + n % 1900 : 0 });
};
