import assert from "node:assert/strict";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { drain, generatorFile, untilAborted } from "../../support/streams.js";
import { witness } from "../../support/witness.js";

const streamScene = shared(async (use) => {
  const seen = use(witness());
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/gen.js": generatorFile(seen, {
        retry: { attempts: 3, delay: 1 },
        maxBody: "200KB",
      }),
      "functions/outer.js": generatorFile(seen, {}),
      "functions/single.js": generatorFile(seen, { concurrency: 1 }),
      "functions/holder.js": generatorFile(seen, {}),
      "functions/brief.js": generatorFile(seen, { timeout: "1s" }),
      "functions/once.js": generatorFile(seen, { idempotency: true }),
      "functions/flow.js": generatorFile(seen, { workflow: true }),
      "functions/plain.js": `export default (value) => value;`,
      "functions/batched.js": `export const config = { batch: { size: 2, wait: 1 } };
      export default (all) => all.map(async function* (n) { yield n; yield n + 1; });`,
      "functions/nest.js": generatorFile(seen, { envelope: "nestjs" }),
      "functions/checked.js": `import { z } from "zod";
      export const config = { output: z.object({ n: z.number() }) };
      export const middleware = async function* (input, ctx, next) { yield { n: 0 }; yield* await next(); };
      export default (values) => ReadableStream.from(values);`,
    }),
  );
  return { ...fixture, seen, client: use(await connect(fixture.vhost.url)) };
});

concurrentTests({
  "stream: the first value arrives before the second is made, and each keeps its type":
    async () => {
      const { client, seen } = await streamScene();
      const go = seen.hold("second");
      const values = client.stream(
        "gen",
        `yield "1"; await report("second", ctx);
      yield* [{ n: 2n ** 60n }, new Uint8Array([3]), "", null, undefined, 4]`,
      );
      assert.equal((await values.next()).value, "1");
      go();
      assert.deepEqual(await Array.fromAsync(values), [
        { n: 2n ** 60n },
        new Uint8Array([3]),
        "",
        null,
        null,
        4,
      ]);
    },
  "stream: values go out even if the function then holds its thread": async () => {
    const { client, project } = await streamScene();
    const gate = JSON.stringify(project.path("functions/_gate"));
    const values = client.stream(
      "holder",
      `yield 1; yield 2; yield 3; yield 4;
      while (true) try { Deno.statSync(${gate}); break; } catch { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10); }`,
    );
    for (const value of [1, 2, 3, 4]) assert.equal((await values.next()).value, value);
    project.write("functions/_gate", "");
    assert.deepEqual(await drain(values), { values: [] });
  },
  "stream: many values of mixed sizes come once each, in order": async () => {
    const { client } = await streamScene();
    const code = `for (let n = 0; n < 1500; n++) yield [n, "x".repeat(n % 100 ? 1 : 100 * n)]`;
    const numbers = await Array.fromAsync(client.stream("gen", code), ([n]) => n);
    assert.deepEqual(numbers, [...Array(1500).keys()]);
  },
  "stream: no values, one plain result, and an error before the first value": async () => {
    const { client } = await streamScene();
    assert.deepEqual(await drain(client.stream("gen", ";")), { values: [] });
    assert.deepEqual(await drain(client.stream("plain", [1, 2])), { values: [[1, 2]] });
    assert.deepEqual(await drain(client.stream("plain")), { values: [] });
    assert.equal((await drain(client.stream("nowhere"))).error.code, "unroutable");
  },
  "stream: any other caller gets one reply, within maxBody": async () => {
    const { client, peer } = await streamScene();
    const reused = `const state = { n: 0 }; yield "a\\n"; yield state; state.n++; yield state`;
    assert.equal((await peer.call("gen", reused)).text, '["a\\n",{"n":0},{"n":1}]');
    assert.deepEqual(await client.call("gen", ";"), []);
    const bytes = "yield new Uint8Array([1]); yield new Uint8Array([2]);";
    assert.deepEqual(await client.call("gen", bytes), new Uint8Array([1, 2]));
    assert.equal((await peer.call("gen", `${bytes} yield 3`)).error, "bad_output");
    assert.equal((await peer.call("gen", `while (true) yield "x".repeat(999)`)).error, "too_large");
    // A function that passes its request's headers on must not turn a call into a stream.
    const copied = await peer.call("gen", "yield 1", {
      headers: { "warren-stream": "another id" },
    });
    assert.equal(copied.text, "[1]");
  },
  "stream: an event's generator runs to its end": async () => {
    const { client, peer } = await streamScene();
    await peer.channel.assertQueue("finished");
    await client.send("gen", `yield new Map(); yield 2; ctx.publish("finished", "yes")`);
    assert.equal((await peer.take("finished")).text, "yes");
  },
  "stream: a failure is retried only until a value has gone out": async () => {
    const { client, seen } = await streamScene();
    const code = `await report("retried", ctx); if (ctx.attempt === 1) throw new Error("early");
      yield ctx.attempt; throw new Error("hunter2")`;
    const { values, error } = await drain(client.stream("gen", code));
    assert.deepEqual([values, error.code, seen.of("retried").length], [[2], "failed", 2]);
    assert.doesNotMatch(error.message, /hunter2/);
    const own = await drain(
      client.stream("gen", `yield 1; throw new PermanentError("No", { code: "no" })`),
    );
    assert.deepEqual([own.values, own.error.code, own.error.message], [[1], "no", "No"]);
  },
  "stream: what it publishes goes out before its end, and a refusal is its error": async () => {
    const { client, peer } = await streamScene();
    await peer.channel.assertQueue("receipts");
    await Array.fromAsync(client.stream("gen", `ctx.publish("receipts"); yield 1`));
    assert.equal(await peer.depth("receipts"), 1);
    const { values, error } = await drain(client.stream("gen", `ctx.publish("missing"); yield 1`));
    assert.deepEqual([values, error.code], [[1], "unroutable"]);
  },
  "stream: a reader that leaves aborts the function, which publishes nothing": async () => {
    const { client, seen, peer } = await streamScene();
    await peer.channel.assertQueue("unsent");
    for await (const _ of client.stream("gen", `ctx.publish("unsent"); ${untilAborted("left")}`)) {
      break;
    }
    assert.equal((await seen.saw("left")).aborted, true);

    const stop = new AbortController();
    const values = client.stream("gen", untilAborted("signalled"), { signal: stop.signal });
    await values.next();
    stop.abort(new Error("Enough"));
    assert.equal((await seen.saw("signalled")).aborted, true);
    await assert.rejects(values.next(), /Enough/);
    assert.equal(await peer.depth("unsent"), 0);
  },
  "stream: a reader whose connection ends aborts the function": async () => {
    const { vhost, seen } = await streamScene();
    const client = await connect(vhost.url);
    const values = client.stream("gen", untilAborted("died"));
    await values.next();
    await client.close();
    await assert.rejects(values.next(), { code: "unavailable" });
    assert.equal((await seen.saw("died")).aborted, true);
  },
  "stream: a function reads only so far ahead, and waiting for its reader is no timeout":
    async () => {
      const { client, seen } = await streamScene();
      for (const [id, size, most] of [["small", 1, 256 + 32 + 1], ["large", 2 ** 16, 17]]) {
        const code = `let made = 0;
        setTimeout(() => report("${id}", ctx, { made }), 1300);
        while (made < 400) { made++; yield new Uint8Array(${size}); }`;
        const values = client.stream("brief", code);
        await values.next();
        const { made } = await seen.saw(id);
        assert.ok(made <= most, `${made} values were made`);
        assert.equal((await Array.fromAsync(values)).length, 399);
      }
    },
  "stream: timeout is for each value, and the caller's is for the first": async () => {
    const { client } = await streamScene();
    await client.call("brief", ";");
    const code = `for (let n = 0; n < 8; n++) { yield ctx.signal.aborted; await sleep(300); }
      await new Promise((resolve) => ctx.signal.onabort = resolve)`;
    const { values, error } = await drain(client.stream("brief", code, { timeout: "2s" }));
    assert.deepEqual([values, error.code], [Array(8).fill(false), "timeout"]);
  },
  "stream: with idempotency, a batch or an envelope, the values are collected first": async () => {
    const { client, peer, seen } = await streamScene();
    const failing = await drain(client.stream("once", `yield 1; throw new Error()`));
    assert.deepEqual([failing.values, failing.error.code], [[], "failed"]);
    const repeat = () =>
      drain(
        client.stream("once", `await report("once", ctx); yield "a"; yield [2]`, {
          messageId: "m",
        }),
      );
    assert.deepEqual([await repeat(), await repeat()], Array(2).fill({ values: ["a", [2]] }));
    assert.equal(seen.of("once").length, 1);
    assert.deepEqual(await drain(client.stream("batched", 5)), { values: [5, 6] });
    const { json } = await peer.call("nest", { pattern: "p", id: "1", data: "yield 1; yield 2" });
    assert.deepEqual(json.response, [1, 2]);
  },
  "stream: it keeps its slot, and a request behind it is answered at its deadline": async () => {
    const { client, peer, seen } = await streamScene();
    const values = client.stream("single", untilAborted("holder"));
    await values.next();
    const headers = { "warren-deadline": Date.now() + 300 };
    assert.equal((await peer.call("single", "yield 1", { headers })).error, "expired");
    const next = peer.call("single", `await report("next", ctx)`);
    await values.return();
    await next;
    assert.ok(seen.of("next")[0].began > seen.of("holder")[0].ended);
  },
  "stream: a workflow's values are collected, so a failure sends none": async () => {
    const { client } = await streamScene();
    assert.deepEqual(await drain(client.stream("flow", "yield 1; yield 2")), { values: [1, 2] });
    const failing = await drain(client.stream("flow", `yield 1; throw new PermanentError("No")`));
    assert.deepEqual([failing.values, failing.error.message], [[], "No"]);
  },
  "stream: output checks each value, and middleware can wrap them": async () => {
    const { client } = await streamScene();
    const { values, error } = await drain(
      client.stream("checked", [{ n: 1, secret: 1 }, { n: "2" }]),
    );
    assert.deepEqual([values, error.code], [[{ n: 0 }, { n: 1 }], "bad_output"]);
  },
  "ctx.stream: values, errors and leaving pass through a function of the same host": async () => {
    const { client, seen } = await streamScene();
    const through = (code) =>
      client.stream("outer", `yield* ctx.stream("gen", ${JSON.stringify(code)})`);
    assert.deepEqual(await drain(through("yield 1; yield 'b'")), { values: [1, "b"] });
    const inner = JSON.stringify(`yield 1; throw new PermanentError("No", { code: "no" })`);
    const caught = `try { yield* ctx.stream("gen", ${inner}) } catch ({ code }) { yield code }`;
    assert.deepEqual(await client.call("outer", caught), [1, "no"]);
    for await (const _ of through(untilAborted("nested"))) break;
    assert.equal((await seen.saw("nested")).aborted, true);
    await client.call(
      "outer",
      `await ctx.stream("gen", ${JSON.stringify(untilAborted("forgotten"))}).next()`,
    );
    assert.equal((await seen.saw("forgotten")).aborted, true);
  },
  "ctx.send: the message is out at once, and stays out after a failure": async () => {
    const { client, peer, seen } = await streamScene();
    await peer.channel.assertQueue("progress");
    const go = seen.hold("sent");
    const call = client.call(
      "outer",
      `await ctx.send("progress", { done: 1 }); await report("sent", ctx)`,
    );
    await seen.saw("sent");
    assert.equal(await peer.depth("progress"), 1);
    go("throw");
    await assert.rejects(call, { code: "failed" });
    assert.deepEqual((await peer.take("progress")).json, { done: 1 });
    const missing = `yield await ctx.send("missing").catch(({ code }) => code)`;
    assert.deepEqual(await client.call("outer", missing), ["unroutable"]);
  },
  "warren call: prints each value, and exits with 1 after an error": async () => {
    const { warren } = await streamScene();
    const { code, stdout, stderr } = await warren(
      "call",
      "gen",
      `yield "a"; yield { n: 1 }; throw new PermanentError("No more")`,
    );
    assert.deepEqual([code, stdout], [1, 'a\n{"n":1}\n']);
    assert.match(stderr, /No more/);
  },
});
