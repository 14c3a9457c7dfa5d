import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "warren";
import { resultOf, settings } from "./_shared.js";

export const config = { ...settings(64), orderBy: ({ key }) => key };

export default async ({ n, kind }, { attempt, publish }) => {
  if (kind === "ordered doomed") throw new PermanentError(`No ${n}`, { code: "doomed" });
  if (kind === "ordered flaky" && attempt < 2) throw new Error("Not yet");
  // Runs of uneven length would overtake each other, if they were let.
  await sleep(n % 7 * 3);
  publish("sequence", n);
  publish("results", resultOf(n));
};
