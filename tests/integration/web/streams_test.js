import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { connect } from "node:net";
import { browser } from "../../support/browser.js";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { drain, generatorFile, untilAborted } from "../../support/streams.js";
import { witness } from "../../support/witness.js";

const EVENTS = { accept: "text/event-stream" };

const PAGE = `<!doctype html>
  <form><input name="note" value="é"><input type="file" name="photo"><input type="file" name="none"></form>`;

const webScene = shared(async (use) => {
  const seen = use(witness());
  const site = use(Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    () => new Response(PAGE, { headers: { "content-type": "text/html; charset=utf-8" } }),
  ));
  const cors = [`http://127.0.0.1:${site.addr.port}`];
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/gen.js": generatorFile(seen, { http: { route: "GET /gen", cors } }),
      "functions/once.js": generatorFile(seen, { http: "GET /once", idempotency: true }),
      "functions/do.js": `import { reply } from "warren";
      ${seen.source(`{ http: "GET /do" }`, "({ code }, ctx) => eval(code)")}`,
      "functions/form.js": source(
        `async ({ photo, ...rest }) => Response.json({ ...rest, photo: await photo.text() }, { status: 201 })`,
        { http: { route: "POST /form", cors }, body: "form" },
      ),
    }),
  );
  const { origin } = await fixture.host.logged({ event: "gateway" });
  const urlOf = (code, path = "/gen") => `${origin}${path}?${new URLSearchParams({ code })}`;
  const get = (code, headers, path) => fetch(urlOf(code, path), { headers });
  return { ...fixture, seen, origin, urlOf, get, site: cors[0] };
});

const contentOf = async (response) => [response.headers.get("content-type"), await response.text()];

/** A socket that has sent a request, and reads nothing until it is told to. */
function rawRequest(url) {
  const { port, pathname, search } = new URL(url);
  const socket = connect(port, "127.0.0.1");
  socket.write(`GET ${pathname}${search} HTTP/1.1\r\nHost: gateway\r\n\r\n`);
  return socket;
}

concurrentTests({
  "HTTP stream: text and bytes go as they are, and other values as lines of JSON": async () => {
    const { get } = await webScene();
    const cases = [
      [`yield "a"; yield "é"`, "text/plain; charset=utf-8", "aé"],
      [`yield new Uint8Array([97]); yield "b"`, "application/octet-stream", "ab"],
      [`yield { n: 1 }; yield "a\\n{}"; yield 2`, "application/x-ndjson", '{"n":1}\n"a\\n{}"\n2\n'],
      [";", "application/x-ndjson", ""],
    ];
    for (const [code, ...expected] of cases) {
      assert.deepEqual(await contentOf(await get(code)), expected, code);
      const collected = await get(code, { "idempotency-key": crypto.randomUUID() }, "/once");
      if (code.includes("Uint8Array")) await collected.body.cancel();
      else assert.deepEqual(await contentOf(collected), expected, code);
    }
    assert.equal(
      await (await get(`yield "a"`, { accept: "application/x-ndjson" })).text(),
      '"a"\n',
    );
  },
  "HTTP stream: each value is one server-sent event, whatever it holds": async () => {
    const { get } = await webScene();
    const code =
      `yield "a\\n\\nevent: x\\r\\rid: 1\\r\\n"; yield { n: "\\n" }; yield ""; yield new Uint8Array([10, 10])`;
    assert.deepEqual(await contentOf(await get(code, EVENTS)), [
      "text/event-stream; charset=utf-8",
      "id: warren\ndata: a\ndata: \ndata: event: x\ndata: \ndata: id: 1\ndata: \n\n" +
      'data: {"n":"\\n"}\n\ndata: \n\ndata: Cgo=\n\n',
    ]);
  },
  "HTTP stream: events have their id even if there are none, so that a page does not ask again":
    async () => {
      const { get } = await webScene();
      assert.equal(await (await get(";", EVENTS)).text(), "id: warren\n\n");
    },
  "HTTP stream: reply gives it a status, headers and a type": async () => {
    const { get } = await webScene();
    const code = (type) =>
      `reply(ReadableStream.from(["a\\n", "b"]), { status: 201, contentType: "${type}", headers: { "x-a": "1" } })`;
    const response = await get(code("text/csv"), {}, "/do");
    assert.deepEqual([response.status, response.headers.get("x-a")], [201, "1"]);
    assert.deepEqual(await contentOf(response), ["text/csv; charset=utf-8", "a\nb"]);
    const events = await get(code("text/event-stream"), {}, "/do");
    assert.equal(await events.text(), "id: warren\ndata: a\ndata: \n\ndata: b\n\n");
  },
  "HTTP stream: a Response's body passes as it comes, and is cancelled if the client leaves":
    async () => {
      const { get, seen } = await webScene();
      const code = `new Response(new ReadableStream({
      start: (body) => body.enqueue(new TextEncoder().encode("event: own\\n")),
      cancel: () => report("cancelled", ctx),
    }), { headers: { "content-type": "text/event-stream" } })`;
      const reader = (await get(code, EVENTS, "/do")).body.getReader();
      assert.equal(new TextDecoder().decode((await reader.read()).value), "event: own\n");
      await reader.cancel();
      await seen.saw("cancelled");
    },
  "HTTP stream: a failure is a status before the first value, and cannot be missed after it":
    async () => {
      const { get, urlOf } = await webScene();
      const early = await get(`throw new PermanentError("No", { status: 403 })`, EVENTS);
      assert.deepEqual([early.status, (await early.json()).error.message], [403, "No"]);
      const late = (value) => `yield ${value}; throw new Error("hunter2")`;
      const events = await (await get(late(1), EVENTS)).text();
      assert.match(events, /data: 1\n\nevent: error\ndata: \{"error":\{"code":"failed".*\n\n$/);
      assert.doesNotMatch(events, /hunter2/);
      await assert.rejects((await get(late('"a"'))).text());
      // The last chunk, of length 0, must be missing.
      const raw = (await drain(rawRequest(urlOf(late(1))))).values.join("");
      assert.match(raw, /\r\n1\n\r\n\w+\r\n\{"error":\{"code":"failed".*\n\r\n$/);
    },
  "HTTP stream: a client that leaves, early or late, or asks only for the head, stops it":
    async () => {
      const { urlOf, seen } = await webScene();
      const late = rawRequest(urlOf(untilAborted("late")));
      await once(late, "data");
      late.destroy();
      const go = seen.hold("making");
      const early = rawRequest(urlOf(`await report("making", ctx); ${untilAborted("early")}`));
      await seen.saw("making");
      await once(early.destroy(), "close");
      go();
      assert.equal((await fetch(urlOf(untilAborted("head")), { method: "HEAD" })).status, 200);
      for (const id of ["late", "early", "head"]) {
        assert.equal((await seen.saw(id)).aborted, true, id);
      }
    },
  "HTTP stream: a client that does not read holds the function back": async () => {
    const { urlOf, seen } = await webScene();
    const socket = rawRequest(urlOf(`let made = 0, before;
      const timer = setInterval(() => made === before ? report("held", ctx, { made }) : before = made, 300);
      try { while (made++ < 2000) yield new Uint8Array(2 ** 16); } finally { clearInterval(timer); }`));
    const { made } = await seen.saw("held");
    socket.destroy();
    // The kernel's buffers for the socket take most of this.
    assert.ok(made < 400, `${made} values were made`);
  },
  "browser: a page on another origin posts a form, and reads events once": async () => {
    const { origin, site, urlOf, seen } = await webScene();
    await using chromium = await browser();
    const page = await chromium.context.newPage();
    await page.goto(site);
    const file = { name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("pixels") };
    await page.setInputFiles("[name=photo]", file);
    const post = (url) =>
      page.evaluate(async (url) => {
        // The header makes the browser send a preflight.
        const request = {
          method: "POST",
          body: new FormData(document.forms[0]),
          headers: { "x-page": "1" },
        };
        const response = await fetch(url, request);
        return [response.status, await response.json()];
      }, url);
    assert.deepEqual(await post(`${origin}/form`), [201, { note: "é", photo: "pixels" }]);

    const text = "a\n\nevent: error\ndata: forged\n";
    const code = `await report("page", ctx); yield ${
      JSON.stringify(text)
    }; yield { n: 1 }; throw new PermanentError("No")`;
    const events = await page.evaluate((url) =>
      new Promise((resolve) => {
        const [source, events] = [new EventSource(url), []];
        source.onmessage = ({ data }) => events.push(data);
        source.onerror = ({ data }) => {
          if (data) events.push(JSON.parse(data).error.message);
          if (source.readyState === EventSource.CLOSED) resolve(events);
        };
      }), urlOf(code));
    assert.deepEqual([events, seen.of("page").length], [[text, '{"n":1}', "No"], 1]);

    await page.goto(site.replace("127.0.0.1", "rebound.test"));
    await assert.rejects(post(`${origin}/form`), /Failed to fetch/);
  },
});
