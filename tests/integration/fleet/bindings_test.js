import assert from "node:assert/strict";
import { CLAIMS } from "../../../host/fleet/bindings/claims.ts";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { consumersOf } from "../../support/controls.js";
import { observer } from "../../support/fleet.js";
import { source } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const bound = (config) => source("() => {}", config);

/** Each binding of a user's queue as "queue key", sorted. */
async function bindingsIn(vhost) {
  const all = (await vhost.bindings()).filter(({ destination, destination_type }) =>
    destination_type === "queue" && !destination.startsWith("warren.")
  );
  return all.map(({ destination, routing_key }) => `${destination} ${routing_key}`).sort();
}

async function untilBindings(vhost, expected) {
  let found;
  await until(
    () => `the bindings ${expected}; there are ${found}`,
    async () => `${found = await bindingsIn(vhost)}` === `${expected}`,
  );
}

Deno.test("a deploy by restart removes the bindings that Warren made, and no others", async () => {
  const headers = { name: "by_header", type: "headers" };
  await using fixture = await scene({
    "functions/keys.js": bound({ routingKey: ["kept", "dropped"] }),
    "functions/all.js": bound({ routingKey: "news" }),
    "functions/moves.js": bound({ routingKey: "moving" }),
    "functions/match.js": bound({ exchange: headers, match: { all: { size: 1.5, big: true } } }),
    "functions/deleted.js": bound({ routingKey: "orphan" }),
  }, { start: false });
  const { vhost, peer, project: { write, remove } } = fixture;
  await vhost.api("PUT", `/policies/${vhost.name}/strict`, {
    pattern: "^warren\\.bindings$",
    "apply-to": "queues",
    definition: { expires: 60_000, "message-ttl": 60_000, "max-length": 1, "delivery-limit": 0 },
  });
  // Another project, whose host is down, has a function of the same name.
  await using other = await project({
    "functions/moves.js": bound({ queue: "other", routingKey: "moving" }),
  });
  await using neighbour = await startHost(other, vhost.url);
  await neighbour.stop();
  await peer.send("warren.bindings", "not a record");
  await (await fixture.startHost()).stop();
  await peer.channel.bindQueue("keys", "warren", "theirs");

  write("functions/keys.js", bound({ routingKey: ["kept", "added"] }));
  write("functions/all.js", bound({ routingKey: "news", broadcast: true }));
  write("functions/moves.js", bound({ routingKey: "moving", queue: "moved" }));
  write("functions/match.js", bound());
  remove("functions/deleted.js");
  const host = await fixture.startHost();
  await untilBindings(vhost, [
    "deleted orphan",
    ...["keys added", "keys kept", "keys theirs"],
    ...["moved moving", "other moving"],
  ]);
  assert.deepEqual(host.find({ level: /warn|error/ }), []);
});

const [BOTH, ONE] = [bound({ routingKey: ["new", "old"] }), bound({ routingKey: "new" })];

/** A host whose function has two keys, and a copy of its project for another host. */
async function twoKeys() {
  await using cleanup = new AsyncDisposableStack();
  const fixture = cleanup.use(await scene({ "functions/f.js": BOTH }));
  const copy = cleanup.use(await project({ "functions/f.js": BOTH }));
  const owned = cleanup.move();
  return {
    ...fixture,
    copy,
    /** An edit has unbound whatever it may by the time that it is logged. */
    async editKeepsBoth() {
      fixture.project.write("functions/f.js", ONE);
      await fixture.host.logged({ event: "reloaded" });
      assert.deepEqual(await bindingsIn(fixture.vhost), ["f new", "f old"]);
    },
    oldKeyGoes: () => untilBindings(fixture.vhost, ["f new"]),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

concurrentTests({
  async "a binding stays while its paused successor cannot be declared"() {
    await using fixture = await scene({ "functions/f.js": BOTH });
    const { vhost, host, project, peer } = fixture;
    await host.stop();
    const config = { routingKey: "new", queue: { name: "missing", declare: false } };
    project.write("functions/f.js", bound(config));
    await peer.channel.assertExchange("warren.paused.missing", "fanout", { internal: true });
    const next = await fixture.startHost();
    await next.logged({ event: "intake_paused" });
    // A pass has run by the time that this function's old key has gone.
    project.write("functions/g.js", bound({ routingKey: "before" }));
    await next.logged({ function: "g", event: "serving" });
    project.write("functions/g.js", bound({ routingKey: "after" }));
    await next.logged({ function: "g", event: "reloaded" });
    await until("g's old key to go", async () => !(await bindingsIn(vhost)).includes("g before"));
    assert.deepEqual(await bindingsIn(vhost), ["f new", "f old", "g after"]);
  },

  async "a binding is put back if a host that is still loading joins during its removal"() {
    await using fixture = await scene({ "functions/f.js": BOTH });
    const { vhost, host, project } = fixture;
    await using other = await observer(vhost.url);
    await until("the two to meet", async () => (await other.states("f")).length === 1);
    let asked = 0;
    other.fleet.answer(CLAIMS, () => {
      if (++asked > 1) throw new Error("Its functions are still loading");
      return [{ needed: [], consumes: false }];
    });
    project.write("functions/f.js", ONE);
    await host.logged({ event: "reloaded" });
    assert.ok(asked > 1);
    assert.deepEqual(await bindingsIn(vhost), ["f new", "f old"]);
    assert.deepEqual(host.find({ event: "binding_removed" }), []);
    other.fleet.answer(CLAIMS, () => [{ needed: [], consumes: false }]);
    project.write("functions/f.js", bound({ routingKey: "newer" }));
    await untilBindings(vhost, ["f newer"]);
  },

  async "a binding stays while another host names it"() {
    await using fixture = await twoKeys();
    await using _other = await startHost(fixture.copy, fixture.vhost.url);
    await fixture.editKeepsBoth();
    fixture.copy.write("functions/f.js", ONE);
    await fixture.oldKeyGoes();
  },

  async "a binding stays while another host is disconnected"() {
    await using fixture = await twoKeys();
    await using network = await proxy(fixture.vhost);
    await using other = await startHost(fixture.copy, network.url);
    network.refuse();
    network.cut();
    await fixture.editKeepsBoth();
    // A host that starts now has never heard the other, and knows of it from the record alone.
    await fixture.host.stop();
    await fixture.startHost();
    assert.deepEqual(await bindingsIn(fixture.vhost), ["f new", "f old"]);
    network.accept();
    await other.logged({ message: /^Connected/ }, 2);
    await consumersOf(fixture.peer, "f", 2);
    await other.stop();
    await fixture.oldKeyGoes();
  },

  async "a binding stays while another host's file is broken"() {
    await using fixture = await twoKeys();
    fixture.copy.write("functions/f.js", "export default (");
    await using broken = await startHost(fixture.copy, fixture.vhost.url);
    await fixture.editKeepsBoth();
    await broken.stop();
    await fixture.oldKeyGoes();
  },

  async "a binding stays while its queue has a consumer that cannot be asked"() {
    await using fixture = await twoKeys();
    const { consumerTag } = await fixture.peer.channel.consume("f", () => {});
    await fixture.editKeepsBoth();
    await fixture.peer.channel.cancel(consumerTag);
    await fixture.oldKeyGoes();
  },
});
