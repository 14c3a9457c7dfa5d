import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const ANY = `{ "~standard": { validate: (value) => ({ value }) } }`;

const eventScene = shared(async (use) => {
  const released = Promise.withResolvers();
  const web = use(Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => {
    const start = (controller) => controller.enqueue(new Uint8Array(1));
    return new Response(new ReadableStream({ start, cancel: released.resolve }));
  }));
  /** What a function publishes goes out only if it has succeeded. */
  const does = (result, config) =>
    source(
      `(input, ctx) => { (ctx.items?.[0] ?? ctx).publish(ctx.name + ".done"); return ${result}; }`,
      config,
    );
  const batch = { batch: { size: 1 } };
  const fixture = use(
    await scene({
      // The global keeps the garbage collector from closing the connection.
      "functions/fetches.js": does(
        `fetch("http://127.0.0.1:${web.addr.port}").then((kept) => globalThis.kept = kept)`,
      ),
      "functions/refused.js": does("new Response(null, { status: 503 })"),
      "functions/large.js": does(`"x".repeat(2000)`, { maxBody: "1KB" }),
      "functions/silent.js": does("new Map()", { reply: false }),
      "functions/nest.js": does("new Map()", { envelope: "nestjs" }),
      "functions/rows.js": does("({ rowCount: 1 })", batch),
      "functions/once.js": does("input.keep ?? new Map()", { idempotency: true }),
      "functions/checked.js": `export const config = { output: ${ANY} };
      export default () => new Map();`,
      "functions/error.js": does(`new Error("returned")`),
      "functions/lazy.js": source("function* () {}"),
      "functions/mixed.js": does(`[1, new Error("whose?")]`, batch),
    }),
  );
  const succeeds = async (name, body, properties) => {
    await fixture.peer.channel.assertQueue(`${name}.done`);
    await fixture.peer.send(name, body, properties);
    await fixture.peer.take(`${name}.done`);
    assert.equal(await fixture.peer.depth(`${name}.dead`), 0);
  };
  const fails = async (name) => {
    await fixture.peer.send(name);
    assert.equal((await fixture.peer.take(`${name}.dead`)).error, "bad_output");
  };
  return { ...fixture, released, succeeds, fails };
});

concurrentTests({
  "nobody reads an event's result: a Response is dropped, and its connection closed": async () => {
    const { released, succeeds } = await eventScene();
    await succeeds("fetches");
    await released.promise;
  },
  "nobody reads an event's result: a Response that is an error is logged": async () => {
    const { host, succeeds } = await eventScene();
    await succeeds("refused");
    await host.logged({ function: "refused", level: "warn", message: /with status 503/ });
  },
  "nobody reads an event's result: a result over maxBody fails only a request": async () => {
    const { peer, succeeds } = await eventScene();
    await succeeds("large");
    assert.equal((await peer.call("large")).error, "too_large");
  },
  "nobody reads an event's result: with reply: false, replyTo does not count": async () => {
    const { peer, succeeds } = await eventScene();
    await succeeds("silent", "", { replyTo: peer.replyQueue });
  },
  "nobody reads an event's result: in an envelope": async () => {
    const { succeeds } = await eventScene();
    await succeeds("nest", { pattern: "p", data: 1 });
  },
  "nobody reads an event's result: a batch need not return one result for each": async () => {
    const { succeeds } = await eventScene();
    await succeeds("rows");
  },
  "nobody reads an event's result: with idempotency, what can be encoded is kept for a later request":
    async () => {
      const { peer, succeeds } = await eventScene();
      await succeeds("once", { keep: 7 }, { messageId: "a" });
      await succeeds("once", {}, { messageId: "b" });
      assert.equal((await peer.call("once", { keep: 7 }, { messageId: "a" })).text, "7");
      const { error, text } = await peer.call("once", {}, { messageId: "b" });
      assert.deepEqual([error, text, await peer.depth("once.done")], [undefined, "", 0]);
    },
  "nobody reads an event's result: with output, it is checked": async () => {
    const { fails } = await eventScene();
    await fails("checked");
  },
  "nobody reads an event's result: a result that says the work is not done still fails":
    async () => {
      const { fails } = await eventScene();
      await Promise.all(["error", "lazy", "mixed"].map(fails));
    },
});
