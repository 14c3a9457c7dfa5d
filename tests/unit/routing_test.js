import assert from "node:assert/strict";
import { leadsTo } from "../../host/broker/topology/routing.ts";

Deno.test("a target with a null or missing key is routed as one with an empty key", () => {
  for (const routingKey of [null, undefined, ""]) {
    const publication = { target: { exchange: "shop", routingKey }, properties: {} };
    const reaches = (type, routingKey) =>
      leadsTo(publication, {
        queue: { name: "orders" },
        bindings: [{ exchange: { name: "shop", type }, routingKey }],
      });
    assert.deepEqual([reaches("direct", ""), reaches("topic", "null")], [true, false]);
  }
});
