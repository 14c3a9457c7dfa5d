import assert from "node:assert/strict";
import { testHost } from "warren/testing";

const FUNCTIONS = new URL("..", import.meta.url);

Deno.test("an order that is paid in time is shipped", async () => {
  await using host = await testHost(FUNCTIONS);
  await host.send("orders.fulfil", { id: "A-1" });
  await host.advance("29m");
  await host.notify("orders.fulfil", "A-1", "paid", { card: "4242" });
  const { result } = await host.run("orders.fulfil", "A-1");
  assert.deepEqual(result, { id: "A-1", status: "shipped" });
});

Deno.test("an order that is not paid in 30 minutes is released", async () => {
  await using host = await testHost(FUNCTIONS);
  await host.send("orders.fulfil", { id: "A-2" });
  await host.advance("30m");
  const { state, error } = await host.run("orders.fulfil", "A-2");
  assert.deepEqual([state, error.code], ["failed", "unpaid"]);
  assert.ok(host.logs.some(({ message }) => message === "Released A-2"));
});
