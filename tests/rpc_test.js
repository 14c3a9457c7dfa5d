import assert from "node:assert/strict";
import { scene } from "./support/scene.js";

Deno.test("a file in functions/ answers a request with its correlationId", async () => {
  await using it = await scene({
    "functions/orders/total.ts": `
      import { PermanentError } from "warren";
      export default ({ prices }: { prices: number[] }) => {
        if (prices.length === 0) throw new PermanentError("No prices", { code: "empty" });
        return { total: prices.reduce((sum, price) => sum + price) };
      };`,
  });
  const reply = await it.peer.call("orders.total", { prices: [1, 2] }, { correlationId: "c-1" });
  assert.deepEqual(reply.json, { total: 3 });
  assert.equal(reply.properties.correlationId, "c-1");
  assert.equal(reply.properties.contentType, "application/json");

  const refusal = await it.peer.call("orders.total", { prices: [] });
  assert.equal(refusal.error, "empty");
  assert.equal(refusal.json.error.message, "No prices");
  assert.equal((await it.host.stop()).code, 0);
});
