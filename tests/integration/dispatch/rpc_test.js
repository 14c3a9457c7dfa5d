import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { gzipSync } from "node:zlib";
import { readable } from "../../support/peer.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const JSON_TYPE = { contentType: "application/json" };
const TEXT = "text/plain";
const BYTES = "application/octet-stream";

/** What a function does, and the error code or the type and body of its one reply. */
const BEHAVIOURS = [
  [`return "é"`, TEXT, "é"],
  [`return 0`, TEXT, "0"],
  [`return false`, TEXT, "false"],
  [`return 2n ** 64n`, TEXT, "18446744073709551616"],
  [`return null`, "application/json", "null"],
  [`return`, undefined, ""],
  [`return { n: 2n ** 64n }`, "application/json", '{"n":18446744073709551616}'],
  [`return new Uint8Array([96, 97, 98]).subarray(1)`, BYTES, "ab"],
  [`return new Uint8Array([97]).buffer`, BYTES, "a"],
  [`return { then: (resolve) => (resolve(1), resolve(2)) }`, TEXT, "1"],
  [`return reply("a,b", { contentType: "text/csv" })`, "text/csv", "a,b"],
  [`return new Map()`, "bad_output"],
  [`return { n: NaN }`, "bad_output"],
  [`return Symbol()`, "bad_output"],
  [`return () => {}`, "bad_output"],
  [`const a = {}; return a.a = a`, "bad_output"],
  [`return { get a() { throw new Error("no") } }`, "bad_output"],
  [`return reply(1, null)`, "bad_output"],
  [`return reply(1, { headers: { CC: "x" } })`, "bad_output"],
  [`return reply(1, { headers: { a: "x".repeat(200_000) } })`, "bad_output"],
  [`return reply(1, { headers: { ["a".repeat(256)]: 1 } })`, "bad_output"],
  [`return reply(1, { contentType: "a/" + "b".repeat(256) })`, "bad_output"],
  [`return "x".repeat(2000)`, "too_large"],
  [`throw new Error("no")`, "failed"],
  [`throw undefined`, "failed"],
  [`throw Object.create(null)`, "failed"],
  [`throw new Proxy({}, { get() { throw 1 } })`, "failed"],
  [`throw new Error("x".repeat(1e6))`, "failed"],
  [`throw new RetryError("later", { after: 1 })`, "failed"],
  [`throw new PermanentError("no", { code: "mine" })`, "mine"],
  [`throw new PermanentError("\\ud800", { code: "" })`, "failed"],
  [`const f = () => f() + 1; f()`, "failed"],
  [`ctx.publish("nowhere", 1); return 1`, "unroutable"],
  [`Deno.exit(0)`, "crashed"],
];

const FILES = {
  "functions/orders/total.ts": `
    export default ({ prices }: { prices: number[] }) => ({ total: prices[0] + prices[1] });`,
  "functions/echo.js": `export default (input) => input;`,
  "functions/inspect.js": `export default (input) => Deno.inspect(input);`,
  "functions/as_json.js": `export const config = { body: "json", maxBody: 100 };
    export default (input) => Deno.inspect(input);`,
  "functions/context.js": `import { reply } from "warren";
    export default (_, { name, attempt, message: { body, headers, ...message } }) =>
      reply({ name, attempt, ...message, body: [...body] }, { headers });`,
  "functions/behaviours.js": `import { PermanentError, reply, RetryError } from "warren";
    export const config = { maxBody: 1000, retry: false };
    const behaviours = [${BEHAVIOURS.map(([code]) => `(ctx) => { ${code} }`).join(",\n")}];
    export default (index, ctx) => behaviours[index](ctx);`,
  "functions/stuck.js": `export const config = { timeout: 100 };
    export default (how) => { while (how === "loop"); return new Promise(() => {}); };`,
  "functions/leak.js": `export default () => { throw new Error("the key is hunter2"); };`,
};

const requestScene = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const direct = [];
  return { ...fixture, direct };
}, async ({ direct, host, peer, vhost }) => {
  // No request was answered twice, and none is left.
  assert.equal((await host.stop()).code, 0);
  const left = (await vhost.queues()).filter(({ messages }) => messages > 0);
  assert.deepEqual(left, []);
  const ids = [...peer.replies, ...direct].map(({ properties }) => properties.correlationId);
  assert.equal(new Set(ids).size, ids.length);
  assert.deepEqual(host.find({ function: "echo", level: /warn|error/ }), []);
});

Deno.test("a file in functions/ answers with the request's correlationId", async () => {
  const { peer } = await requestScene();
  const reply = await peer.call("orders.total", { prices: [1, 2] }, { correlationId: "c-1" });
  assert.deepEqual(reply.json, { total: 3 });
  assert.equal(reply.properties.correlationId, "c-1");
  assert.equal(reply.properties.contentType, "application/json");
});

Deno.test("a body is decoded by its labels", async () => {
  const { peer } = await requestScene();
  const cases = [
    ['{"n":9007199254740993}', JSON_TYPE, "{ n: 9007199254740993n }"],
    ["30", { contentType: "application/vnd.a+json" }, "30"],
    ["30", {}, '"30"'],
    ["[30]", {}, "[ 30 ]"],
    ["[30]", { contentType: TEXT }, '"[30]"'],
    [new Uint8Array([0xe9]), { contentType: "text/plain; charset=ISO-8859-1" }, '"é"'],
    [gzipSync("é"), { contentType: TEXT, contentEncoding: "gzip, UTF-8" }, '"é"'],
    ["a", { contentType: "image/png" }, "Uint8Array(1) [ 97 ]"],
    ["", {}, "undefined"],
    ["", { contentType: TEXT }, '""'],
  ];
  for (const [body, labels, expected] of cases) {
    const reply = await peer.call("inspect", body, labels);
    assert.equal(reply.properties.contentType === TEXT ? reply.text : reply.json, expected);
  }
  assert.equal((await peer.call("as_json", "30")).text, "30");
  assert.equal((await peer.call("echo", '"a"', JSON_TYPE)).text, '"a"');
});

Deno.test("a body that cannot be read, or is too large, is refused", async () => {
  const { peer } = await requestScene();
  const bad = await peer.call("inspect", new Uint8Array([0xff]));
  assert.equal(bad.error, "bad_input");
  assert.match(bad.json.error.message, /UTF-8.*body.*"bytes"/is);
  assert.equal((await peer.call("inspect", "{", JSON_TYPE)).error, "bad_input");
  assert.equal((await peer.call("as_json", "1".repeat(101))).error, "too_large");
  const bomb = await peer.call("as_json", gzipSync(" ".repeat(999)), { contentEncoding: "gzip" });
  assert.equal(bomb.error, "too_large");
});

Deno.test("ctx describes the message, and reply sets headers", async () => {
  const { peer } = await requestScene();
  const headers = { text: "é", list: [1, true], nested: { a: null } };
  const sent = { correlationId: "c", messageId: "m", type: "t", appId: "a", timestamp: 7 };
  const reply = await peer.call("context", "a", { ...sent, headers, priority: 3 });
  assert.deepEqual(reply.headers, headers);
  assert.deepEqual(reply.json, {
    ...{ ...sent, name: "context", attempt: 1, priority: 3, replyTo: peer.replyQueue },
    ...{ exchange: "", routingKey: "context", redelivered: false, body: [97] },
  });
});

Deno.test("whatever a function does or returns, there is one reply", async () => {
  const { peer } = await requestScene();
  for (const [index, [code, kind, text]] of BEHAVIOURS.entries()) {
    const reply = await peer.call("behaviours", `${index}`);
    const got = reply.error ? [reply.error] : [reply.properties.contentType, reply.text];
    assert.deepEqual([got[0]?.split(";")[0], got[1]], [kind, text], `${code}: ${reply.text}`);
    if (!reply.error) continue;
    assert.deepEqual(Object.keys(reply.json.error), ["code", "message", "id"]);
    assert.equal(reply.json.error.code, kind);
  }
  for (const how of ["loop", "wait"]) {
    assert.equal((await peer.call("stuck", how)).error, "timeout");
  }
});

Deno.test("an event is acked, or moved to the dead queue as it came", async () => {
  const { peer } = await requestScene();
  await peer.send("behaviours", "0");
  const index = `${BEHAVIOURS.findIndex(([, kind]) => kind === "mine")}`;
  await peer.send("behaviours", index, { messageId: "m", headers: { a: 1 } });
  const { text, error, headers, properties } = await peer.take("behaviours.dead");
  assert.deepEqual([text, error, headers.a, properties.messageId], [index, "mine", 1, "m"]);
});

Deno.test("an unexpected error's text goes to the log, and not to the caller", async () => {
  const { host, peer } = await requestScene();
  const reply = await peer.call("leak");
  assert.doesNotMatch(JSON.stringify([reply.text, reply.properties]), /hunter2/);
  await host.logged({ id: reply.json.error.id, function: "leak", message: /hunter2/ });
});

Deno.test("messageId stands in for correlationId, and persistence is kept", async () => {
  const { peer } = await requestScene();
  await peer.channel.assertQueue("answers");
  for (const persistent of [true, false]) {
    await peer.send("echo", "a", { replyTo: "answers", messageId: "m-1", persistent });
    const { properties } = await peer.take("answers");
    assert.equal(properties.correlationId, "m-1");
    assert.equal(properties.deliveryMode === 2, persistent);
  }
});

Deno.test("replyTo may be exchange/routingKey, or a queue with a slash", async () => {
  const { peer } = await requestScene();
  for (const queue of ["a/b", "answers"]) await peer.channel.assertQueue(queue);
  await peer.channel.bindQueue("answers", "amq.direct", "key/1");
  const routes = [["a/b", "a/b"], ["amq.direct/key/1", "answers"], ["/answers", "answers"]];
  for (const [replyTo, queue] of routes) {
    await peer.send("echo", replyTo, { replyTo });
    assert.equal((await peer.take(queue)).text, replyTo);
  }
});

Deno.test("direct reply-to works", async () => {
  const { direct, peer } = await requestScene();
  const replyTo = "amq.rabbitmq.reply-to";
  const channel = await peer.connection.createChannel();
  await channel.consume(replyTo, (reply) => direct.push(readable(reply)), { noAck: true });
  for (const queue of ["echo", "leak"]) {
    channel.sendToQueue(queue, Buffer.from("a"), { replyTo, correlationId: queue });
    await until("a reply", () => direct.at(-1)?.properties.correlationId === queue);
  }
  assert.deepEqual([direct[0].text, direct[1].error], ["a", "failed"]);
});

Deno.test("a caller that has gone is no failure", async () => {
  const { peer } = await requestScene();
  const channel = await peer.connection.createChannel();
  await peer.channel.assertQueue("held");
  await channel.consume("amq.rabbitmq.reply-to", () => {}, { noAck: true });
  channel.sendToQueue("held", Buffer.from(""), { replyTo: "amq.rabbitmq.reply-to" });
  const closed = (await peer.take("held")).properties.replyTo;
  await channel.close();
  for (const replyTo of ["gone", "gone/key", closed]) await peer.send("echo", "a", { replyTo });
  assert.equal((await peer.call("echo", "b")).text, "b");
});

Deno.test("a malformed direct reply-to address costs no connection", async () => {
  await using fixture = await scene({ "functions/echo.js": FILES["functions/echo.js"] });
  const suffixes = ["", "x", "a.b", "!.!", "AAAA.AAAA", "g2dkAA==.x", "g2EB.eA==", "a/b", "é.é.é"];
  const addresses = suffixes.map((suffix) => `amq.rabbitmq.reply-to.${suffix}`);
  for (const replyTo of [...addresses, "/amq.rabbitmq.reply-to.a.b"]) {
    await fixture.peer.send("echo", "a", { replyTo });
    const lost = () => fixture.host.find({ message: /Lost the connection/ });
    let reply;
    fixture.peer.call("echo", "b").then((answer) => reply = answer, () => {});
    await until("a reply", () => reply || lost().length > 0);
    assert.deepEqual(lost(), [], replyTo);
  }
  assert.equal((await fixture.host.stop()).code, 0);
  assert.equal(await fixture.peer.depth("echo"), 0);
});

Deno.test("dev shows a caller the text of an unexpected error", async () => {
  await using fixture = await scene({ "functions/leak.js": FILES["functions/leak.js"] }, {
    command: "dev",
  });
  assert.equal((await fixture.peer.call("leak")).json.error.message, "the key is hunter2");
});
