import assert from "node:assert/strict";
import { run } from "warren/testing";
import * as ip from "./ip.ts";

Deno.test("ip finds the network of an address", async () => {
  const { result } = await run(ip, { address: "172.31.255.255" });
  assert.deepEqual(result, {
    address: "172.31.255.255",
    network: "172.16.0.0/12",
    kind: "private",
  });
  assert.equal((await run(ip, { address: "172.32.0.0" })).result.kind, "unlisted");
});

Deno.test("ip refuses a bad address", async () => {
  const { error } = await run(ip, { address: "300.1.1.1" });
  assert.equal(error.code, "bad_input");
  assert.deepEqual(error.issues[0].path, ["address"]);
});
