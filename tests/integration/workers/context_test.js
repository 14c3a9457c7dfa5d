import assert from "node:assert/strict";
import { source, together } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";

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

Deno.test("a wrapper can pass on ctx with more in it", async (t) => {
  const cases = Object.entries(WRAPPERS).map(([name, code]) => `${name}: () => ${code}`);
  await using it = await scene({
    "functions/echo.js": source("(input) => input"),
    "functions/wrapped.js": source(`(tenant, ctx) => (${INNER})({ ${cases} }[tenant]())`),
    "functions/batch.js": source(
      `(_, ctx) => {
        const { name, items } = { ...ctx };
        try { ctx.message; } catch ({ message }) { return [[name, { ...items[0] }.message.type, message]]; }
      }`,
      { batch: { size: 1 } },
    ),
  });
  await it.peer.channel.assertQueue("seen");
  const steps = Object.keys(WRAPPERS).map((tenant) => [tenant, async () => {
    const { json } = await it.peer.call("wrapped", tenant);
    assert.deepEqual(json, ["wrapped", 1, "wrapped", false, true, tenant, false], it.host.output());
    await it.host.logged({ message: "inner", tenant, attempt: 1 });
  }]);
  await together(t, Object.fromEntries(steps));
  assert.equal(await it.peer.depth("seen"), steps.length);

  await t.step("in a batch", async () => {
    const [name, type, advice] = (await it.peer.call("batch", "", { type: "t" })).json;
    assert.deepEqual([name, type], ["batch", "t"]);
    assert.match(advice, /ctx\.items\[index\]\.message/);
  });
});
