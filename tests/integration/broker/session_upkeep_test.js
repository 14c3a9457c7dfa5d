// The parts of a host's upkeep at moments that a whole host passes too quickly to be caught in.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { transfer } from "../../../host/broker/consume/transfer.ts";
import { OverflowKeepAlive } from "../../../host/broker/dead/overflow_queue.ts";
import { queueNamed } from "../../../host/broker/topology/declare.ts";
import { KeepAlive } from "../../../host/broker/topology/keep_alive/mod.ts";
import { freshVhost } from "../../support/broker.js";
import { hex, short } from "../../support/broker_frames.js";
import { times } from "../../support/function_source.js";
import { peer } from "../../support/peer.js";
import { proxy } from "../../support/proxy.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

/** A channel.close with code 404, in answer to a queue.declare. */
const notFound = (text) => Buffer.concat([hex("001400280194"), short(text), hex("0032000a")]);

const oneSession = shared(async (use) => {
  const vhost = use(await freshVhost());
  const client = use(await peer(vhost.url));
  let refusals = 0;
  const network = use(
    await proxy(vhost, {
      intercept: () => ({ payload }) => {
        if (!payload.includes("NOT_FOUND - no queue")) return;
        refusals++;
        if (!payload.includes("'away'")) return;
        return notFound(
          "NOT_FOUND - home node 'b' of durable queue 'away' is down or inaccessible",
        );
      },
    }),
  );
  const session = await Session.open(parseAddresses(network.url)[0], "test");
  use({ [Symbol.asyncDispose]: () => session.close() });
  return { client, network, session, refusals: () => refusals };
});

Deno.test("keep-alive does not take a queue whose node is down for a missing one", async () => {
  const { session } = await oneSession();
  const keepAlive = new KeepAlive(session);
  assert.equal(await keepAlive.renew(session, "away", "classic"), true);
  assert.equal(await keepAlive.renew(session, "missing", "classic"), false);
});

Deno.test("upkeep asks for no overflow queue that is missing, which the broker would log", async () => {
  const { client, session, refusals } = await oneSession();
  await client.channel.assertQueue("some.dead");
  await client.send("some.dead", "");
  const before = refusals();
  await new OverflowKeepAlive("some.dead").renew(session);
  assert.equal(refusals(), before);
});

Deno.test("a transfer stops moving a backlog to a queue that is no longer read", async () => {
  const { client, session } = await oneSession();
  for (const name of ["from", "to"]) await client.channel.assertQueue(name);
  await times(200, (n) => client.send("from", n));
  let left = 70;
  const to = { name: "to", copiesFor: "to", arguments: {} };
  assert.equal(await transfer(session, "from", to, () => left-- > 0), 70);
  assert.deepEqual([await client.depth("from"), await client.depth("to")], [130, 70]);
});

Deno.test("a session connects for declarations again, though they never stop coming", async () => {
  const { network, session } = await oneSession();
  const declare = () => session.declare((channel) => queueNamed("late")(channel, {}), false);
  network.refuse();
  await assert.rejects(declare(), /takes one more connection/);
  network.accept();
  await until("the declaration", () => declare().catch(() => false));
});
