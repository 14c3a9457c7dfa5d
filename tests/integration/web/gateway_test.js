import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { connect } from "node:net";
import { gzipSync } from "node:zlib";
import { freePort } from "../../support/broker.js";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const SHOW = "(input, { http, message }) => ({ input, ...http, id: message.messageId })";
const JSON_TYPE = { "content-type": "application/json" };

const FILES = {
  ...checkoutImports(),
  "functions/post.js": source(SHOW, { http: "POST /orders/:id", maxBody: "4KB" }),
  "functions/get.js": source(SHOW, { http: "GET /orders/:id" }),
  "functions/open.js": source(`() => "open"`, { http: "GET /orders/open" }),
  "functions/challenge.js": source(`({ challenge }) => challenge`, { http: "GET /challenge" }),
  "functions/hidden.js": source(`() => 1`),
  "functions/do.js": source(
    `(code, ctx) => eval("(async () => {" + code + "})()")`,
    { http: { route: "POST /do", async: true }, retry: false },
    `import { PermanentError, reply } from "warren";`,
  ),
  "functions/once.js": source("() => 1", { http: "POST /once", idempotency: true }),
  "functions/scarce.js": source(`(input) => input === "slow" ? sleep(60_000) : 1`, {
    http: "POST /scarce",
    rateLimit: { limit: 2, per: "1h" },
  }),
  "functions/loud.js": source(
    `(_, { http: { headers: { authorization } } }) => {
      process.stdout.write("raw " + authorization + "\\n");
      setTimeout(() => { throw new Error("timer " + authorization); });
      return sleep(50).then(() => { throw new Error("x".repeat(4075) + " " + authorization); });
    }`,
    { http: "POST /loud" },
  ),
  "functions/slow.js": source(`() => sleep(60_000)`, { http: "POST /slow", timeout: 50 }),
  "functions/full.js": source(`() => sleep(60_000)`, {
    http: { route: "POST /full", async: true },
    queue: { arguments: { "x-max-length-bytes": 1, "x-overflow": "reject-publish" } },
    concurrency: 1,
  }),
};

function asker(origin) {
  return async (path, body, headers = {}, method = body === undefined ? "GET" : "POST") => {
    const response = await fetch(origin + path, { method, body, headers, duplex: "half" });
    const text = await response.text();
    const json = /json/.test(response.headers.get("content-type")) && text && JSON.parse(text);
    const { status } = response;
    return { status, headers: response.headers, text, json, verdict: [status, json?.error?.code] };
  };
}

const gatewayScene = shared(async (use) => {
  const fixture = use(await scene(FILES, { env: { WARREN_LOG_LEVEL: "debug" } }));
  const { origin } = await fixture.host.logged({ event: "gateway" });
  const ask = asker(origin);
  return { ...fixture, origin, ask };
});

concurrentTests({
  "gateway: the body is the input, and the rest is on ctx.http": async () => {
    const { ask } = await gatewayScene();
    const headers = { ...JSON_TYPE, "X-Tag": "t", "Idempotency-Key": "k1" };
    const { json } = await ask("/orders/a%2Fb%20é?x=1&x=2&y=", '{"n":1}', headers);
    assert.deepEqual([json.input, json.method, json.id], [{ n: 1 }, "POST", "k1"]);
    assert.deepEqual([json.params, json.query], [{ id: "a/b é" }, { x: ["1", "2"], y: "" }]);
    assert.equal(json.headers["x-tag"], "t");
    const zipped = await ask("/orders/1", gzipSync("[1]"), { "content-encoding": "gzip" });
    assert.deepEqual(zipped.json.input, [1]);
  },
  "gateway: for GET the query is the input, and a fixed part wins over a parameter": async () => {
    const { ask } = await gatewayScene();
    assert.deepEqual((await ask("/orders/7/?q=é")).json.input, { q: "é" });
    assert.equal((await ask("/orders/open")).text, "open");
    assert.equal((await ask("/orders/7", undefined, {}, "HEAD")).status, 200);
  },
  "gateway: a string is text, unless the caller asks for JSON": async () => {
    const { ask } = await gatewayScene();
    const [text, json] = [["text/plain; charset=utf-8", "4711"], ["application/json", '"4711"']];
    const seen = ({ headers, text }) => [headers.get("content-type"), text];
    const cases = [
      ["*/*", text],
      ["text/html,application/xml;q=0.9,*/*;q=0.8", text],
      ["text/plain, application/json;q=0.5", text],
      ["application/json;q=0", text],
      ["Application/JSON", json],
      ["application/json, text/plain, */*", json],
      ["text/*;q=0.2, application/vnd.api+json", json],
    ];
    for (const [accept, expected] of cases) {
      const response = await ask("/challenge?challenge=4711", undefined, { accept });
      assert.deepEqual(seen(response), expected, accept);
      assert.equal(response.headers.get("vary"), "accept");
      assert.deepEqual(seen(await ask("/do", `return "4711"`, { accept })), expected, accept);
    }
    assert.deepEqual(seen(await ask("/do", JSON.stringify(`return "4711"`), JSON_TYPE)), json);
  },
  "gateway: respond-async counts only on a route with async, and only when it is sent":
    async () => {
      const { ask, peer } = await gatewayScene();
      const prefer = { ...JSON_TYPE, prefer: "respond-async" };
      const refused = await ask("/orders/1", "{", prefer);
      assert.deepEqual(refused.verdict, [400, "bad_input"]);
      assert.equal(refused.headers.get("preference-applied"), null);
      assert.equal(await peer.depth("post.dead"), 0);
      assert.equal((await ask("/do", "return 1")).status, 200);
    },
  "gateway: only functions with http have a path": async () => {
    const { ask } = await gatewayScene();
    for (const path of ["/hidden", "/", "/orders", "/orders/1/2"]) {
      assert.deepEqual((await ask(path, "")).verdict, [404, "not_found"]);
    }
    for (const path of ["/orders/1", "/orders/1/"]) {
      const { status, headers } = await ask(path, "", {}, "PUT");
      assert.deepEqual([status, headers.get("allow")], [405, "GET, POST"]);
    }
  },
  "gateway: each outcome has its status": async () => {
    const { ask } = await gatewayScene();
    const outcomes = [
      [`return`, 204, undefined],
      [`throw new PermanentError("no", { code: "mine" })`, 422, "mine"],
      [`throw new PermanentError("no", { code: "timeout" })`, 422, "timeout"],
      [`throw new Error("private")`, 500, "failed"],
      [`return new Map()`, 500, "bad_output"],
      [`return "x".repeat(2 ** 24 + 1)`, 500, "too_large"],
      [`await ctx.call("nowhere")`, 500, "failed"],
    ];
    for (const [code, ...verdict] of outcomes) {
      const response = await ask("/do", code);
      assert.deepEqual(response.verdict, verdict, code);
      assert.doesNotMatch(response.text, /private/);
    }
    assert.deepEqual((await ask("/orders/1", "{", JSON_TYPE)).verdict, [400, "bad_input"]);
    assert.deepEqual((await ask("/slow", "")).verdict, [504, "timeout"]);
  },
  "gateway: a full queue is a 503": async () => {
    const { ask } = await gatewayScene();
    const { headers } = await until("the queue to fill", async () => {
      const response = await ask("/full", "xx", { prefer: "respond-async" });
      return response.status === 503 && response;
    });
    assert.equal(headers.get("retry-after"), "1");
    assert.deepEqual((await ask("/full", "xx")).verdict, [503, "unavailable"]);
  },
  "gateway: a reply's headers go on, unless HTTP cannot carry them": async () => {
    const { ask, host } = await gatewayScene();
    const options = {
      contentType: "text/csv",
      headers: {
        "set-cookie": ["a=1", "b=2"],
        "x-bad": "a\r\nx-more: 1",
        "content-length": 9,
        "x-name": "Zoë €",
      },
    };
    const code = `return reply(new Uint8Array([97]), ${JSON.stringify(options)})`;
    const { status, text, headers } = await ask("/do", code);
    assert.deepEqual([status, text, headers.getSetCookie()], [200, "a", ["a=1", "b=2"]]);
    assert.deepEqual([headers.get("x-bad"), headers.get("x-more")], [null, null]);
    assert.equal(Buffer.from(headers.get("x-name"), "latin1").toString(), "Zoë €");
    await host.logged({ level: "warn", function: "do", header: "x-bad" });
  },
  "gateway: a body is too large by its length, as it streams, or once inflated": async () => {
    const { ask } = await gatewayScene();
    const big = "x".repeat(5000);
    const bodies = [[big], [new Blob([big]).stream()], [gzipSync(big), {
      "content-encoding": "gzip",
    }]];
    for (const [body, headers] of bodies) {
      assert.deepEqual((await ask("/orders/1", body, headers)).verdict, [413, "too_large"]);
    }
  },
  "gateway: a long body arrives whole, with or without a stated length": async () => {
    const { ask } = await gatewayScene();
    const text = Array.from({ length: 60_000 }, (_, n) => n).join();
    const code = `return "${text}"`;
    const parts = code.match(/.{1,7001}/g).map((part) => new TextEncoder().encode(part));
    for (const body of [code, ReadableStream.from(parts)]) {
      assert.ok((await ask("/do", body)).text === text);
    }
  },
  "gateway: a body that stalls is given up": async () => {
    const { origin } = await gatewayScene();
    const socket = connect(new URL(origin).port, "127.0.0.1");
    socket.write("POST /do HTTP/1.1\r\nHost: a\r\nPrefer: wait=1\r\nContent-Length: 9\r\n\r\nx");
    const [head] = await once(socket, "data");
    socket.destroy();
    assert.match(`${head}`, /^HTTP\/1.1 400/);
  },
  "gateway: a request that took the last token and ran is no 429": async () => {
    const { ask } = await gatewayScene();
    assert.equal((await ask("/scarce", "quick")).status, 200);
    assert.equal((await ask("/scarce", "slow", { prefer: "wait=10" })).status, 504);
  },
  "gateway: an idempotent route needs a key": async () => {
    const { ask } = await gatewayScene();
    assert.deepEqual((await ask("/once", "")).verdict, [400, "bad_input"]);
    assert.equal((await ask("/once", "", { "idempotency-key": "k" })).status, 200);
  },
  "gateway: credentials are masked on stdout, in a timer's error and where a text is cut":
    async () => {
      const { ask, host } = await gatewayScene();
      await ask("/loud", "", { authorization: "Bearer SECRET-long-enough-to-be-cut" });
      for (const message of ["raw ***", "Uncaught error: timer ***", /x Bearer \*\*\*$/]) {
        await host.logged({ function: "loud", message });
      }
    },
  "gateway: respond-async is a 202, and credentials are in no log, shown letter or error":
    async () => {
      const { ask, host, peer, warren } = await gatewayScene();
      const headers = {
        "authorization": `Basic ${btoa("ada:SECRET-password")}`,
        "cookie": 'a=SECRET%20cookie; b="SECRET-quoted"',
        "x-api-key": "SECRET-key",
        "x-shop-hmac": "SECRET-digest",
      };
      const code = `const { headers: h } = ctx.http;
        const all = [JSON.stringify(h), atob(h.authorization.slice(6)), decodeURIComponent(h.cookie)].join();
        console.log(h, ctx.message); ctx.log.info(all, { h });
        throw new PermanentError("leak " + all)`;
      const refused = await ask("/do", code, headers);
      assert.match(refused.json.error.message, /^leak .*\*\*\*/);
      const { status, json: { id } } = await ask("/do", code, {
        ...headers,
        prefer: "respond-async",
      });
      assert.equal(status, 202);
      await until("the dead letter", () => peer.depth("do.dead"));
      const { id: errorId } = await host.logged({ messageId: id, id: /./ });
      const shown = await warren("dead", "show", "do", errorId);
      assert.match(shown.stdout, /leak /, shown.stderr);
      assert.ok(shown.stdout.includes(id));
      const secret = new RegExp(`SECRET|${headers.authorization.slice(6, 20)}`);
      for (
        const text of [
          refused.text,
          shown.stdout,
          host.output(),
        ]
      ) {
        assert.doesNotMatch(text, secret);
      }
    },
});

const ROUTED = {
  "functions/a.js": source("(input) => input", { http: "POST /two/:a" }),
  "functions/gated.js": source(`async (n, { call }) => n && await call("gate")`, {
    http: "POST /gated",
  }),
};

/** A scene whose gateway has a fixed port, and holds no more than 500 requests. */
async function onFixedPort(files, moreEnv) {
  const port = freePort();
  const env = { WARREN_HTTP_PORT: `${port}`, WARREN_HTTP_MAX_WAITING: "500", ...moreEnv };
  const ask = asker(`http://127.0.0.1:${port}`);
  const statusOf = (path) => ask(path, "").then(({ status }) => status, () => "shut");
  const becomes = (path, status) => until(`${status}`, async () => await statusOf(path) === status);
  return { ...await scene(files, { env }), port, env, ask, statusOf, becomes };
}

Deno.test("the gateway listens only while a function has http, and follows changes", async () => {
  await using fixture = await onFixedPort({ "functions/a.js": source("(input) => input") });
  const { becomes, statusOf } = fixture;
  const route = (http) =>
    fixture.project.write("functions/a.js", source("(input) => input", { http }));
  assert.equal(await statusOf("/one"), "shut");
  route("POST /one");
  await becomes("/one", 200);
  route(undefined);
  await becomes("/one", "shut");
  route("POST /two/:a");
  await becomes("/two/1", 200);
  assert.equal(await statusOf("/one"), 404);
});

const routedScene = shared(async (use) => use(await onFixedPort(ROUTED)));

Deno.test("gateway: a route that is taken stays with its function, and check says so", async () => {
  const { ask, becomes, host, project, warren } = await routedScene();
  project.write("functions/b.js", source(`() => "b"`, { http: "POST /two/:b" }));
  await host.logged({ level: "error", message: /b\.js.*POST \/two/s });
  assert.equal((await ask("/two/1", "a")).text, "a");
  const { code, stdout, stderr } = await warren("check");
  assert.equal(code, 1);
  assert.match(stdout + stderr, /POST \/two/);
  project.write("functions/b.js", source(`() => "b"`, { http: "POST /b" }));
  await becomes("/b", 200);
});

Deno.test("gateway: a port that is in use stops a host, with the remedy", async () => {
  const { env, startHost } = await routedScene();
  const second = await startHost({ env, ready: false });
  assert.equal((await second.exited).code, 1);
  assert.match(second.output(), /in use\. Set WARREN_HTTP_PORT/);
});

Deno.test("gateway: each of 2,000 requests at once gets its own answer or a 503", async () => {
  const { ask } = await routedScene();
  const all = await times(2000, (n) => ask("/two/1", `n${n}`));
  const refused = all.filter(({ text }, n) => text !== `n${n}`);
  for (const { verdict } of refused) assert.deepEqual(verdict, [503, "unavailable"]);
  assert.ok(all.length - refused.length >= 500);
});

Deno.test("gateway: bodies that would not fit together are refused, until others go", async () => {
  const { ask, port } = await routedScene();
  const sockets = await times(5, () => connect(port, "127.0.0.1").on("error", () => {}));
  const head = `POST /two/1 HTTP/1.1\r\nHost: a\r\nContent-Length: ${2 ** 24}\r\n`;
  for (const socket of sockets) socket.write(`${head}Expect: 100-continue\r\n\r\n`);
  await Promise.all(sockets.map((socket) => once(socket, "data")));
  // A length that is only stated takes no room.
  assert.equal((await ask("/two/1", "x")).status, 200);
  for (const socket of sockets) socket.write(new Uint8Array(2 ** 24 - 1));
  const [refusal] = await Promise.any(sockets.map((socket) => once(socket, "data")));
  assert.match(`${refusal}`, /^HTTP\/1.1 503/);
  for (const socket of sockets) socket.destroy();
  await until("room", async () => (await ask("/two/1", "x")).status === 200);
});

Deno.test("the gateway holds no more than its limit, and answers those as it stops", async () => {
  await using fixture = await routedScene.take();
  const { ask, host, peer } = fixture;
  const gate = await peer.collect("gate");
  const statuses = [];
  const all = times(510, async () => statuses.push((await ask("/gated", "x")).status));
  await until("the refusals", () => statuses.length === 10);
  assert.deepEqual(statuses, Array(10).fill(503));
  const exited = host.stop();
  await host.logged({ event: "stopping" });
  await until("the answers", async () => {
    await Promise.all(
      gate.splice(0).map(({ properties: { replyTo, correlationId } }) =>
        peer.send(replyTo, "go", { correlationId })
      ),
    );
    return statuses.length === 510;
  });
  await all;
  assert.deepEqual(statuses.slice(10), Array(500).fill(200));
  assert.equal((await exited).code, 0);
});

Deno.test("a request that gets no answer is a 504, or a 503 if the host stops first", async () => {
  await using fixture = await onFixedPort(ROUTED, { WARREN_SHUTDOWN_TIMEOUT: "2s" });
  const { ask, host } = fixture;
  const gate = await fixture.peer.collect("gate");
  assert.deepEqual((await ask("/gated", "x", { prefer: "wait=1" })).verdict, [504, "timeout"]);
  const asked = Date.now();
  const waiting = ask("/gated", "x");
  const isItsCall = ({ headers }) => headers["warren-deadline"] > asked + 5000;
  await until("the nested call", () => gate.some(isItsCall));
  host.stop();
  assert.deepEqual((await waiting).verdict, [503, "unavailable"]);
});
