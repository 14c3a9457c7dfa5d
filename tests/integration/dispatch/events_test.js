import assert from "node:assert/strict";
import { source, together } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";

const ANY = `{ "~standard": { validate: (value) => ({ value }) } }`;

Deno.test("nobody reads an event's result", async (t) => {
  const released = Promise.withResolvers();
  await using web = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => {
    const start = (controller) => controller.enqueue(new Uint8Array(1));
    return new Response(new ReadableStream({ start, cancel: released.resolve }));
  });
  /** What a function publishes goes out only if it has succeeded. */
  const does = (result, config) =>
    source(
      `(input, ctx) => { (ctx.items?.[0] ?? ctx).publish(ctx.name + ".done"); return ${result}; }`,
      config,
    );
  const batch = { batch: { size: 1 } };
  await using it = await scene({
    // The global keeps the garbage collector from closing the connection.
    "functions/fetches.js": does(
      `fetch("http://127.0.0.1:${web.addr.port}").then((kept) => globalThis.kept = kept)`,
    ),
    "functions/large.js": does(`"x".repeat(2000)`, { maxBody: "1KB" }),
    "functions/silent.js": does("new Map()", { reply: false }),
    "functions/nest.js": does("new Map()", { envelope: "nestjs" }),
    "functions/rows.js": does("({ rowCount: 1 })", batch),
    "functions/once.js": does("input.keep ?? new Map()", { idempotency: true }),
    "functions/checked.js": `export const config = { output: ${ANY} };
      export default () => new Map();`,
    "functions/error.js": does(`new Error("returned")`),
    "functions/lazy.js": source("async function* () {}"),
    "functions/mixed.js": does(`[1, new Error("whose?")]`, batch),
  });
  const succeeds = async (name, body, properties) => {
    await it.peer.channel.assertQueue(`${name}.done`);
    await it.peer.send(name, body, properties);
    await it.peer.take(`${name}.done`);
    assert.equal(await it.peer.depth(`${name}.dead`), 0);
  };
  const fails = async (name) => {
    await it.peer.send(name);
    assert.equal((await it.peer.take(`${name}.dead`)).error, "bad_output");
  };

  await together(t, {
    async "a Response is dropped, and its connection closed"() {
      await succeeds("fetches");
      await released.promise;
    },
    async "a result over maxBody fails only a request"() {
      await succeeds("large");
      assert.equal((await it.peer.call("large")).error, "too_large");
    },
    "with reply: false, replyTo does not count": () =>
      succeeds("silent", "", { replyTo: it.peer.replyQueue }),
    "in an envelope": () => succeeds("nest", { pattern: "p", data: 1 }),
    "a batch need not return one result for each": () => succeeds("rows"),
    async "with idempotency, what can be encoded is kept for a later request"() {
      await succeeds("once", { keep: 7 }, { messageId: "a" });
      await succeeds("once", {}, { messageId: "b" });
      assert.equal((await it.peer.call("once", { keep: 7 }, { messageId: "a" })).text, "7");
      const { error, text } = await it.peer.call("once", {}, { messageId: "b" });
      assert.deepEqual([error, text, await it.peer.depth("once.done")], [undefined, "", 0]);
    },
    "with output, it is checked": () => fails("checked"),
    "a result that says the work is not done still fails": () =>
      Promise.all(["error", "lazy", "mixed"].map(fails)),
  });
});
