import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "warren";
import { pool } from "./_pool.js";
import { settings } from "./_shared.js";
import { witness } from "./_witness.js";

const BY_HAND = Deno.env.get("BY_HAND") === "true";
if (BY_HAND) pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));

export const config = { ...settings(16), ...!BY_HAND && { transaction: pool } };

export default BY_HAND ? byHand : (input, ctx) => transfer(input, ctx, ctx.tx);

async function transfer({ n, kind, from, to, cents }, { attempt, publish }, tx) {
  const fails = kind === "doomed" || (kind === "flaky" && attempt < 2);
  if (!fails) witness(n);
  const move = (id, cents) =>
    tx.query("UPDATE accounts SET cents = cents + $2, moves = moves + 1 WHERE id = $1", [
      id,
      cents,
    ]);
  // In the order of their ids, so that two transfers cannot deadlock.
  const [first, second] = [[from, -cents], [to, cents]].sort(([a], [b]) => a - b);
  await move(...first);
  // No two runs give the same token, so two receipts that differ show a second run.
  publish("receipts", { n, token: crypto.randomUUID() });
  if (kind === "doomed") throw new PermanentError(`No ${n}`, { code: "doomed" });
  if (fails) throw new Error("Not yet");
  // Some take a while, so that a fault can find one half done.
  if (n % 10 === 0) await sleep(Number(Deno.env.get("PAUSE")));
  await move(...second);
}

/** What a careful user would write without `transaction`: each run is atomic, but runs can repeat. */
async function byHand(input, ctx) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await transfer(input, ctx, client);
    await client.query("COMMIT");
  } catch (error) {
    await client.query("ROLLBACK");
    throw error;
  } finally {
    client.release();
  }
}
