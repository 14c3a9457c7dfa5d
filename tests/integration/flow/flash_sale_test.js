import assert from "node:assert/strict";
import { join } from "node:path";
import { times } from "../../support/function_source.js";
import { postgres } from "../../support/postgres.js";
import { CHECKOUT } from "../../support/project.js";
import { redis } from "../../support/redis.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const [STOCK, BUYERS] = [100, 5000];
// As in the example.
const [BURST, PER_MILLISECOND, CONCURRENCY] = [100, 0.5, 32];

const read = (file) => Deno.readTextFileSync(join(CHECKOUT, file));

Deno.test("a flash sale holds while one of two hosts is killed", async () => {
  await using store = await postgres();
  await using shop = await redis();
  await shop.ask("SET", "sale:stock:lamp", `${STOCK}`);
  await using fixture = await scene({
    "deno.json": {
      imports: { "@redis/client": JSON.parse(read("deno.json")).imports["@redis/client"] },
    },
    "functions/.env": `SALE_DATABASE=${shop.url}`,
    "functions/sale/buy.ts": read("functions/sale/buy.ts"),
    "functions/sale/_shop.ts": read("functions/sale/_shop.ts"),
  }, { start: false });
  const { peer } = fixture;
  const [doomed] = await times(2, () => fixture.startHost({ env: { WARREN_STORE: store.url } }));

  await doomed.logged({ event: "ready", serving: 1 });

  // The shop's database sees every start, with the time, even those of the host that dies.
  const starts = [];
  using cleanup = new DisposableStack();
  const monitor = cleanup.adopt(await shop.connect(), (client) => client.destroy());
  await monitor.monitor((line) => /"EVAL"/.test(line) && starts.push(parseFloat(line) * 1000));

  const began = Date.now();
  const sent = times(2 * BUYERS, (n) => {
    const order = { purchase: `p${n >> 1}`, buyer: `b${n >> 1}`, item: "lamp" };
    return peer.send("sale.buy", order, { replyTo: peer.replyQueue, correlationId: `${n}` });
  });
  await until(
    () => `half the answers; there are ${peer.replies.length}:\n${doomed.output().slice(-3000)}`,
    () => peer.replies.length >= BUYERS,
    120_000,
  );
  await doomed.kill();
  await sent;
  const answered = new Set();
  let counted = 0;
  await until(() => `all answers; there are ${answered.size}`, () => {
    while (counted < peer.replies.length) {
      answered.add(peer.replies[counted++].properties.correlationId);
    }
    return answered.size === 2 * BUYERS;
  }, 120_000);

  assert.deepEqual(peer.replies.filter(({ error }) => error).map(({ text }) => text), []);
  const answers = new Set(peer.replies.map(({ text }) => text));
  assert.equal(answers.size, BUYERS, "each buyer is told one thing");
  const winners = [...answers].map((text) => JSON.parse(text)).filter(({ sold }) => sold);
  assert.equal(winners.length, STOCK);
  assert.equal(await shop.ask("GET", "sale:stock:lamp"), "0");
  assert.deepEqual(
    (await shop.ask("LRANGE", "sale:charges:lamp", "0", "-1")).sort(),
    winners.map(({ purchase }) => purchase.replace("p", "b")).sort(),
  );

  // Only what the dead host was running may have run twice.
  await until("the monitor to catch up", () => starts.length >= BUYERS);
  assert.ok(starts.length <= BUYERS + CONCURRENCY, `${starts.length} starts`);
  // How far the starts so far are ahead of the bucket's rate.
  const leads = starts.map((at, n) => n + 1 - (at - began + 1) * PER_MILLISECOND);
  assert.deepEqual(leads.filter((lead) => lead > BURST), []);
  // The same from any start to any later one, give or take calls on their way to the database.
  let least = Infinity;
  for (const lead of leads) {
    least = Math.min(least, lead);
    assert.ok(lead - least <= BURST + 2 * CONCURRENCY, `${lead - least} starts beyond the rate`);
  }
});
