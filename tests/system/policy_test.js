// The policy that docs/deploying.md offers, against a catch-all that deletes messages.

import assert from "node:assert/strict";
import { join } from "node:path";
import { CHECKOUT } from "../support/project.js";
import { scene } from "../support/scene.js";
import { until } from "../support/wait.js";

const PAGE = Deno.readTextFileSync(join(CHECKOUT, "docs/deploying.md"));
const COMMAND = /set_policy --apply-to (\w+) --priority (\d+) (\w+) \\\n +'(.+)' '(.+)'/;

const FILES = {
  "functions/fail.js": `export const config = { retry: false };
    export default () => { throw new Error("Down"); };`,
};

Deno.test("the manual's policy exempts Warren's queues from a catch-all", async () => {
  await using fixture = await scene(FILES, { start: false });
  const { vhost, peer } = fixture;
  const setPolicy = (name, policy) => vhost.api("PUT", `/policies/${vhost.name}/${name}`, policy);
  const depthOf = async (queue) =>
    (await vhost.queues()).find(({ name }) => name === queue).messages;

  const [, kind, priority, name, pattern, definition] = COMMAND.exec(PAGE);
  await setPolicy("all", { pattern: ".*", definition: { "message-ttl": 1000, "max-length": 3 } });
  await setPolicy(name, {
    ...{ "apply-to": kind, priority: Number(priority) },
    ...{ pattern, definition: JSON.parse(definition) },
  });
  const host = await fixture.startHost();
  for (let count = 1; count <= 5; count++) {
    await peer.send("fail", "");
    await host.logged({ event: "dead_letter" }, count);
  }

  await host.stop();
  await peer.send("warren.due", "");

  // The function's own queue is still under the catch-all, so it shows that the TTL has passed.
  await peer.send("fail", "");
  await until("the catch-all to expire a message", async () => await depthOf("fail") === 0);
  assert.deepEqual([await depthOf("fail.dead"), await depthOf("warren.due")], [5, 1]);
});
