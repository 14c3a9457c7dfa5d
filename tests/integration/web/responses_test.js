import assert from "node:assert/strict";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const SHOP = "https://shop.example";
const IMPORTS = `import { PermanentError, reply } from "warren";`;
const DO = `(code, ctx) => eval("(async () => {" + code + "})()")`;
const ROUTE = "(_, { http: { route, params } }) => ({ route, params })";
const FIELDS = `async (form) => {
  const show = async (field) => Array.isArray(field) ? Promise.all(field.map(show))
    : field instanceof File ? { name: field.name, type: field.type, bytes: [...await field.bytes()] }
    : field;
  return Promise.all(Object.entries(form).map(async ([name, field]) => [name, await show(field)]));
}`;

const FILES = {
  ...checkoutImports(),
  "functions/do.js": source(
    DO,
    { http: { route: "POST /do", cors: [SHOP] }, maxBody: "200KB" },
    IMPORTS,
  ),
  "functions/once.js": source(
    DO,
    { http: ["POST /once", "PUT /once"], idempotency: true },
    IMPORTS,
  ),
  "functions/checked.js": `${IMPORTS}
    import { z } from "zod";
    export const config = { http: "POST /checked", output: z.object({ n: z.number() }) };
    export default ${DO};`,
  "functions/nest.js": source(DO, { envelope: "nestjs" }),
  "functions/batched.js": source(`(all) => all.map((n) => Response.json({ n }, { status: 201 }))`, {
    http: "POST /batched",
    batch: { size: 2, wait: 1 },
  }),
  "functions/guarded.js": `export const config = { http: "GET /guarded" };
    export const middleware = async ({ key }, ctx, next) => {
      if (!key) return new Response("Who?", { status: 401 });
      const response = await next();
      response.headers.set("x-seen", key);
      return response;
    };
    export default () => new Response("in");`,
  "functions/files.js": source(ROUTE, { http: ["GET /files/*", "PUT /files/:id/*"] }),
  "functions/file.js": source(ROUTE, {
    http: {
      route: ["GET /files/:id", "DELETE /files/:id"],
      cors: { origins: [SHOP], credentials: true, headers: ["authorization"] },
    },
  }),
  "functions/form.js": source(FIELDS, { http: ["GET /form", "POST /form"], body: "form" }),
  "functions/upload.js": source("() => crypto.randomUUID()", {
    http: "POST /upload",
    body: "form",
    idempotency: true,
  }),
};

const TEXT = "A line of text. ".repeat(20);

function upstreamResponse(request) {
  const encoding = new URL(request.url).pathname.slice(1);
  const body = { gzip: gzipSync, br: brotliCompressSync }[encoding]?.(TEXT) ?? TEXT;
  const headers = [
    ["content-type", "text/plain"],
    ["set-cookie", "a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT"],
    ["set-cookie", "b=2"],
    ["connection", "x-hop"],
    ["x-hop", "1"],
    ["x-kept", "1"],
    ["warren-error", "forged"],
    ["access-control-allow-origin", "*"],
    ...encoding ? [["content-encoding", encoding]] : [],
  ];
  return new Response(body, { status: 202, headers });
}

const webScene = shared(async (use) => {
  const upstream = use(
    Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, upstreamResponse),
  );
  const fixture = use(await scene(FILES));
  const { origin } = await fixture.host.logged({ event: "gateway" });
  const ask = async (path, body, headers = {}, method = body === undefined ? "GET" : "POST") => {
    const response = await fetch(origin + path, { method, body, headers, redirect: "manual" });
    const text = await response.text();
    const json = /json/.test(response.headers.get("content-type")) && text && JSON.parse(text);
    const { status } = response;
    return { status, headers: response.headers, text, json, verdict: [status, json?.error?.code] };
  };
  const client = use(await connect(fixture.vhost.url));
  return { ...fixture, ask, client, upstream: `http://127.0.0.1:${upstream.addr.port}` };
});

concurrentTests({
  "status: reply, a Response and a PermanentError choose it, and AMQP has it as a header":
    async () => {
      const { ask, peer } = await webScene();
      const cases = [
        [`return reply({ id: 1 }, { status: 201 })`, 201, '{"id":1}'],
        [`return reply(undefined, { status: 202 })`, 202, ""],
        [`return Response.json([1], { status: 404 })`, 404, "[1]"],
        [`return new Response()`, 200, ""],
        [`return new Response(null, { status: 304 })`, 304, ""],
        [`return reply(new Response("x"), { status: 418 })`, 418, "x"],
      ];
      for (const [code, status, text] of cases) {
        const [http, amqp] = [await ask("/do", code), await peer.call("do", code)];
        assert.deepEqual([http.status, http.text], [status, text], code);
        assert.deepEqual([amqp.headers["warren-status"], amqp.text, amqp.error], [
          status,
          text,
          undefined,
        ], code);
      }
      const moved = await ask("/do", `return Response.redirect("${SHOP}/a", 302)`);
      assert.deepEqual([moved.status, moved.headers.get("location")], [302, `${SHOP}/a`]);
      assert.equal(
        (await ask("/do", `return new Response("ab")`)).headers.get("content-length"),
        "2",
      );
      assert.equal((await ask("/do", `return reply("dropped", { status: 204 })`)).status, 204);
    },
  "status: a PermanentError's reaches every caller, and no other error's does": async () => {
    const { ask, peer, client } = await webScene();
    const code = `throw new PermanentError("Who?", { status: 401, code: "anonymous" })`;
    assert.deepEqual((await ask("/do", code)).verdict, [401, "anonymous"]);
    assert.equal((await peer.call("do", code)).headers["warren-status"], 401);
    await assert.rejects(client.call("do", code), { message: "Who?", status: 401 });
    const other = await ask("/do", `throw Object.assign(new Error("hunter2"), { status: 404 })`);
    assert.deepEqual(other.verdict, [500, "failed"]);
    assert.doesNotMatch(other.text, /hunter2/);
  },
  "status: what HTTP cannot send is bad_output": async () => {
    const { ask } = await webScene();
    const used = `const response = new Response("x"); await response.text(); return response`;
    const codes = ["101", "600", '"200"'].map((status) => `return reply(1, { status: ${status} })`);
    for (const code of [...codes, "return Response.error()", used]) {
      assert.deepEqual((await ask("/do", code)).verdict, [500, "bad_output"], code);
    }
    const large = await ask("/do", `return new Response("x".repeat(300_000))`);
    assert.deepEqual(large.verdict, [500, "too_large"]);
  },
  "Response: one from fetch keeps its cookies, and loses what was another connection's":
    async () => {
      const { ask, client, upstream } = await webScene();
      for (const encoding of ["", "gzip", "br"]) {
        const fetched = `const fetched = await fetch("${upstream}/${encoding}");`;
        for (const result of ["fetched", "new Response(fetched.body, fetched)"]) {
          const code = `${fetched} return ${result}`;
          const { status, text, headers } = await ask("/do", code);
          assert.deepEqual([status, text, headers.get("x-kept")], [202, TEXT, "1"], code);
          assert.deepEqual(headers.getSetCookie().map((cookie) => cookie.slice(0, 3)), [
            "a=1",
            "b=2",
          ]);
          const gone = ["content-encoding", "x-hop", "warren-error", "access-control-allow-origin"];
          assert.deepEqual(gone.filter((name) => headers.has(name)), [], code);
          assert.equal(await client.call("do", code), TEXT);
        }
      }
    },
  "Response: a body that the function compressed keeps its encoding": async () => {
    const { ask, client } = await webScene();
    const code = (encoding, compress) =>
      `return new Response(new Uint8Array([${[...compress(TEXT)]}]), {
        headers: { "content-encoding": "${encoding}", "content-type": "text/plain" } })`;
    assert.equal((await ask("/do", code("gzip", gzipSync))).text, TEXT);
    assert.equal((await ask("/do", code("br", brotliCompressSync))).text, TEXT);
    assert.equal(await client.call("do", code("gzip", gzipSync)), TEXT);
  },
  "Response: output checks a success, and lets a refusal or a redirect pass": async () => {
    const { ask } = await webScene();
    const good = await ask(
      "/checked",
      `return Response.json({ n: 1, secret: 2 }, { status: 201 })`,
    );
    assert.deepEqual([good.status, good.json], [201, { n: 1 }]);
    for (const result of [`Response.json({ n: "1" })`, `reply({}, { status: 201 })`]) {
      assert.deepEqual((await ask("/checked", `return ${result}`)).verdict, [500, "bad_output"]);
    }
    for (const result of [`new Response("no", { status: 404 })`, `reply("no", { status: 404 })`]) {
      const { status, text } = await ask("/checked", `return ${result}`);
      assert.deepEqual([status, text], [404, "no"]);
    }
  },
  "Response: with middleware, in a batch and in an envelope": async () => {
    const { ask, peer } = await webScene();
    assert.equal((await ask("/guarded")).status, 401);
    assert.equal((await ask("/guarded?key=k")).headers.get("x-seen"), "k");
    const batched = await ask("/batched", "7");
    assert.deepEqual([batched.status, batched.json], [201, { n: "7" }]);
    const { json } = await peer.call("nest", {
      pattern: "p",
      id: "1",
      data: "return Response.json([1])",
    });
    assert.deepEqual(json, { id: "1", response: [1], isDisposed: true });
  },
  "Response: a repeat gets the stored status, and a key is for one route": async () => {
    const { ask } = await webScene();
    const code =
      `return new Response(crypto.randomUUID(), { status: 201, headers: { location: "/1" } })`;
    const key = { "idempotency-key": "a" };
    const [first, again] = [await ask("/once", code, key), await ask("/once", code, key)];
    assert.deepEqual([again.status, again.text, again.headers.get("location")], [
      201,
      first.text,
      "/1",
    ]);
    assert.deepEqual((await ask("/once", code, key, "PUT")).verdict, [400, "bad_input"]);
    for (const authorization of ["one", "another"]) {
      const headers = { "idempotency-key": "b", authorization };
      assert.equal(
        (await ask("/once", "return reply(undefined, { status: 202 })", headers)).status,
        202,
      );
    }
  },
  "headers: those of a reply replace those of its Response, in any case": async () => {
    const { ask } = await webScene();
    const response = `new Response("", { headers: { "cache-control": "public" } })`;
    const code = `return reply(${response}, { headers: { "Cache-Control": "private" } })`;
    assert.equal((await ask("/do", code)).headers.get("cache-control"), "private");
  },
  "headers: a user's value cannot add one": async () => {
    const { ask } = await webScene();
    const evil = JSON.stringify("a\r\nset-cookie: evil=1");
    const results = [
      `reply(1, { headers: { "x-name": ${evil}, [${evil}]: "1" } })`,
      `reply(1, { contentType: ${evil} })`,
      `new Response("", { headers: { "x-name": ${evil} } })`,
      `reply((async function* () { yield 1; })(), { headers: { "x-name": ${evil} } })`,
      `reply((async function* () { yield 1; })(), { contentType: ${evil} })`,
    ];
    for (const result of results) {
      const { headers } = await ask("/do", `return ${result}`);
      assert.deepEqual([headers.getSetCookie(), headers.get("x-name")], [[], null], result);
    }
  },
  "routes: a function has several, and a wildcard takes what nothing else does": async () => {
    const { ask } = await webScene();
    const cases = [
      ["GET", "/files/a", "GET /files/:id", { id: "a" }],
      ["DELETE", "/files/a", "DELETE /files/:id", { id: "a" }],
      ["GET", "/files/a/b%20é/c.txt", "GET /files/*", { "*": "a/b é/c.txt" }],
      ["GET", "/files", "GET /files/*", { "*": "" }],
      ["GET", "/files/a/%zz", "GET /files/*", { "*": "a/%zz" }],
      ["PUT", "/files/a/b/c", "PUT /files/:id/*", { id: "a", "*": "b/c" }],
    ];
    for (const [method, path, route, params] of cases) {
      assert.deepEqual((await ask(path, undefined, {}, method)).json, { route, params }, path);
    }
    assert.equal((await ask("/filesystem")).status, 404);
    assert.equal((await ask("/files/a/b", "")).headers.get("allow"), "GET, PUT");
  },
  "cors: a preflight is answered by the config of the route that it asks about": async () => {
    const { ask } = await webScene();
    const preflight = async (path, method, origin = SHOP) => {
      const { headers } = await ask(path, undefined, {
        origin,
        "access-control-request-method": method,
        "access-control-request-headers": "x-any",
      }, "OPTIONS");
      return ["origin", "methods", "headers", "credentials"]
        .map((name) => headers.get(`access-control-allow-${name}`));
    };
    assert.deepEqual(await preflight("/do", "POST"), [SHOP, "POST", "x-any", null]);
    assert.deepEqual(await preflight("/files/a", "DELETE"), [
      SHOP,
      "DELETE",
      "content-type, authorization",
      "true",
    ]);
    const refused = [["/do", "POST", `${SHOP}.evil.example`], ["/do", "PUT"], ["/files/a", "PUT"]];
    for (const request of refused) {
      assert.deepEqual(await preflight(...request), [null, null, null, null]);
    }
  },
  "cors: a page may read results and errors alike, but only from a listed origin": async () => {
    const { ask } = await webScene();
    const requests = [
      [`return reply(1, { headers: { "x-total": "1" } })`, 200],
      [`throw new Error()`, 500],
      ["x".repeat(300_000), 413],
      [undefined, 405],
    ];
    for (const [body, expected] of requests) {
      for (const origin of [SHOP, "https://other.example"]) {
        const { status, headers } = await ask("/do", body, { origin });
        const allowed = headers.get("access-control-allow-origin");
        assert.deepEqual([status, allowed], [expected, origin === SHOP ? SHOP : null]);
        assert.match(headers.get("vary"), /origin/);
        if (allowed && status === 200) {
          assert.match(headers.get("access-control-expose-headers"), /x-total/);
        }
      }
    }
  },
  "form: fields are strings, repeats are lists and uploads are files": async () => {
    const { ask } = await webScene();
    const pairs = [["a", "é &="], ["b", "1"], ["b", "2"], ["__proto__", "x"]];
    const expected = [["a", "é &="], ["b", ["1", "2"]], ["__proto__", "x"]];
    assert.deepEqual((await ask("/form", new URLSearchParams(pairs))).json, expected);
    assert.deepEqual((await ask(`/form?${new URLSearchParams(pairs)}`)).json, expected);
    const form = new FormData();
    for (const pair of pairs) form.append(...pair);
    form.append(
      "photo",
      new File([new Uint8Array([0, 255, 13, 10])], "é.png", { type: "image/png" }),
    );
    const photo = { name: "é.png", type: "image/png", bytes: [0, 255, 13, 10] };
    assert.deepEqual((await ask("/form", form)).json, [...expected, ["photo", photo]]);
  },
  "form: what is no form, is cut short or has too many fields is refused": async () => {
    const { ask } = await webScene();
    const multipart = { "content-type": "multipart/form-data; boundary=b" };
    const part = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n';
    assert.deepEqual((await ask("/form", part.repeat(2), multipart)).verdict, [400, "bad_input"]);
    assert.deepEqual((await ask("/form", "{}", { "content-type": "application/json" })).verdict, [
      400,
      "bad_input",
    ]);
    for (const [count, status] of [[1000, 200], [1001, 413]]) {
      assert.equal((await ask("/form", `${part.repeat(count)}--b--`, multipart)).status, status);
      assert.equal(
        (await ask("/form", new URLSearchParams(Array(count).fill(["a", "1"])))).status,
        status,
      );
    }
  },
  "form: a repeat is known though its boundary differs": async () => {
    const { ask } = await webScene();
    const upload = (text) => {
      const form = new FormData();
      form.append("a", text);
      return ask("/upload", form, { "idempotency-key": "k" });
    };
    assert.equal((await upload("1")).text, (await upload("1")).text);
    assert.equal((await upload("2")).status, 400);
  },
});
