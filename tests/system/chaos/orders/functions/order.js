import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "warren";
import { edition } from "./_edition.js";
import { pool } from "./_pool.js";
import { settings } from "./_shared.js";
import { witness } from "./_witness.js";

export const config = { ...settings(64), workflow: { id: ({ n }) => `${n}` } };

export default async ({ n, kind }, ctx) => {
  /** Each execution is witnessed, and returns a token that no other does. */
  const execute = async (name, step, work, undoes) => {
    const token = crypto.randomUUID();
    const fails = (name === "step ship" && kind === "unshippable") ||
      (name.endsWith("charge") && n % 7 === 0 && step.attempt < 2);
    witness({ n, name, at: Date.now(), key: step.key, token, undoes, fails });
    await work?.(step);
    // Steps that take no time would hardly ever be cut short by a fault.
    await sleep((1 + n % 5) / 5 * Deno.env.get("PAUSE"));
    if (!fails) return token;
    throw name === "step ship"
      ? new PermanentError("doomed", { code: kind })
      : new Error("Not yet");
  };
  const step = (name, work, { undo, ...options } = {}) =>
    ctx.step(name, (step) => execute(`step ${name}`, step, work), {
      ...options,
      undo: undo && ((token, step) => execute(`undo ${name}`, step, undo, token)),
    });
  const book = (cents) => ({ tx }) => tx.query("INSERT INTO charges VALUES ($1, $2)", [n, cents]);

  await step("reserve", ({ publish }) => publish("order.reserved", { n }), { undo: () => {} });
  // Each live edit adds a step, at a place that most runs under way have passed.
  for (let added = 1; added <= edition; added++) await step(`check ${added}`);
  const paid = await ctx.waitFor("paid", kind === "unpaid" ? { timeout: 1500 } : {});
  if (!paid) throw new PermanentError("Not paid in time", { code: kind });
  await step("charge", book(paid.value), { undo: book(-paid.value), transaction: pool });
  const labels = await Promise.all(
    [1, 2].map((item) => ctx.invoke(`label ${item}`, "label", { n, item })),
  );
  await step("ship");
  await ctx.sleep("before the survey", 600 + n % 1500);
  // Its cancel can land at any point of the above, but the run must not end before it does.
  if (kind === "cancelled at work") await ctx.waitFor("never");
  ctx.publish("order.surveys", { n });
  return { n, cents: paid.value, labels };
};
