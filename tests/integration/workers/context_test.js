import assert from "node:assert/strict";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const WRAPPERS = {
  spread: "({ ...ctx, tenant })",
  rest: "(({ name, ...rest }) => ({ ...rest, name, tenant }))(ctx)",
  assigned: "Object.assign(ctx, { tenant })",
  inherited: "Object.assign(Object.create(ctx), { tenant })",
  frozen: "Object.freeze(Object.assign(ctx, { tenant }))",
  proxied:
    `new Proxy(ctx, { get: (...read) => read[1] === "tenant" ? tenant : Reflect.get(...read) })`,
};

const INNER = `async (ctx) => {
  ctx.log.info("inner", { tenant: ctx.tenant });
  ctx.publish("seen", ctx.tenant);
  return [
    ctx.name, ctx.attempt, ctx.message.routingKey, ctx.signal.aborted, ctx.deadline > Date.now(),
    await ctx.call("echo", ctx.tenant), "close" in ctx,
  ];
}`;

const wrapperScene = shared(async (use) => {
  const cases = Object.entries(WRAPPERS).map(([name, code]) => `${name}: () => ${code}`);
  const fixture = use(
    await scene({
      "functions/echo.js": source("(input) => input"),
      "functions/wrapped.js": source(`(tenant, ctx) => (${INNER})({ ${cases} }[tenant]())`),
      "functions/batch.js": source(
        `(_, ctx) => {
        const { name, items } = { ...ctx };
        try { ctx.message; } catch ({ message }) { return [[name, { ...items[0] }.message.type, message]]; }
      }`,
        { batch: { size: 1 } },
      ),
    }),
  );
  await fixture.peer.channel.assertQueue("seen");
  const tenants = [];
  return { ...fixture, tenants };
});

for (const tenant of Object.keys(WRAPPERS)) {
  Deno.test(`a wrapper can pass on ctx with more in it (${tenant})`, async () => {
    const { host, peer, tenants } = await wrapperScene();
    const { json } = await peer.call("wrapped", tenant);
    tenants.push(tenant);
    assert.deepEqual(json, ["wrapped", 1, "wrapped", false, true, tenant, false], host.output());
    await host.logged({ message: "inner", tenant, attempt: 1 });
    assert.equal(await peer.depth("seen"), tenants.length);
  });
}

Deno.test("a wrapper can pass on the ctx of a batch", async () => {
  const { peer } = await wrapperScene();
  const [name, type, advice] = (await peer.call("batch", "", { type: "t" })).json;
  assert.deepEqual([name, type], ["batch", "t"]);
  assert.match(advice, /ctx\.items\[index\]\.message/);
});
