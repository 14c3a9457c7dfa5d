import assert from "node:assert/strict";
import { run } from "warren/testing";
import * as checkout from "./checkout.ts";

const calls = { "shop.price": () => 100, "shop.stock": () => 3 };

Deno.test("checkout asks for the price and the stock", async () => {
  const { result, called } = await run(checkout, { item: "tea", count: 2 }, { calls });
  assert.deepEqual(result, { item: "tea", count: 2, cents: 200 });
  assert.deepEqual(called.map(({ target }) => target), ["shop.price", "shop.stock"]);
});

Deno.test("checkout refuses more than is left", async () => {
  const { error } = await run(checkout, { item: "tea", count: 4 }, { calls });
  assert.equal(error.code, "out_of_stock");
});
