import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "warren";
import { resultOf, settings } from "./_shared.js";

export const config = settings(256);

export default async ({ n, kind }, { attempt, publish }) => {
  if (kind === "doomed") throw new PermanentError(`No ${n}`, { code: "doomed" });
  if (kind === "slow") await sleep(500);
  if (kind.startsWith("flaky") && attempt < 3) {
    publish("results", { n, value: "from a failed attempt" });
    throw new Error("Not yet");
  }
  if (kind.endsWith("request")) return resultOf(n);
  publish("results", resultOf(n), { delay: kind === "delayed" ? 100 + n % 1900 : 0 });
};
