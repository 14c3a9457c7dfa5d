import assert from "node:assert/strict";
import * as fc from "fast-check";
import { formatTraceparent, parseTraceparent } from "../../../host/message/traceparent.ts";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const KIND = { server: 2, client: 3, producer: 4, consumer: 5 };
const CALLER_SPAN = "b7ad6b7169203331";

/** An OTLP receiver, which also stands for a web service at any other path. */
function receiver() {
  const seen = { spans: [], fetched: [], logins: new Set(), raw: "" };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname } = new URL(request.url);
    const text = await request.text();
    if (!pathname.startsWith("/v1/")) seen.fetched.push(request.headers.get("traceparent"));
    else {
      seen.logins.add(request.headers.get("authorization"));
      seen.raw += text;
    }
    for (
      const { resource, scopeSpans } of pathname === "/v1/traces"
        ? JSON.parse(text).resourceSpans
        : []
    ) {
      const service = flat(resource.attributes)["service.name"];
      const spans = scopeSpans.flatMap(({ spans }) => spans);
      seen.spans.push(
        ...spans.map((span) => ({ ...span, service, attributes: flat(span.attributes) })),
      );
    }
    return Response.json({});
  });
  return {
    seen,
    origin: `http://127.0.0.1:${server.addr.port}`,
    /** Waits for `count` spans of a trace with this name, oldest first. */
    spans(traceId, name, count = 1) {
      return until(() => `${count} of "${name}" in ${seen.spans.map(({ name }) => name)}`, () => {
        const found = seen.spans.filter((span) => span.traceId === traceId && span.name === name);
        found.sort((a, b) => Number(BigInt(a.startTimeUnixNano) - BigInt(b.startTimeUnixNano)));
        return found.length >= count && found;
      });
    },
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}

function flat(attributes) {
  return Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
}

function newTrace(flags = "01") {
  const traceId = crypto.randomUUID().replaceAll("-", "");
  return {
    traceId,
    headers: { traceparent: `00-${traceId}-${CALLER_SPAN}-${flags}`, tracestate: "a=1" },
  };
}

const FUNCTIONS = {
  "functions/order.ts": `
    export const config = { http: "POST /order", idle: 0 };
    export default async ({ url }, ctx) => {
      await (await fetch(url)).text();
      console.log("fetched");
      ctx.publish("audit", "placed", { delay: 100 });
      return { price: await ctx.call("price"), variables: Object.keys(Deno.env.toObject()) };
    };`,
  "functions/price.ts": `export default () => 5;`,
  "functions/audit.ts": `
    export const config = { retry: { delay: 100 } };
    export default (_, ctx) => {
      if (ctx.attempt === 1) throw new Error("hunter2");
      ctx.publish("out", "audited");
    };`,
  "functions/route.ts": `
    export const config = { routingKey: ["route", "eu.*"] };
    export default (_, ctx) => {
      ctx.publish({ exchange: "amq.topic", routingKey: "order.7" }, "");
      ctx.publish({ exchange: "amq.fanout" }, "");
      ctx.publish({ exchange: "", routingKey: "price" }, "");
    };`,
  "functions/batcher.ts": `
    const spans = Deno.telemetry.contextManager;
    let earlier;
    export default (name) => {
      earlier?.();
      earlier = spans.bind(spans.active(), () => console.log("bound in", name));
    };`,
  "functions/crash.ts": `export default () => Deno.exit(1);`,
};

const tracedScene = shared(async (use) => {
  const otlp = use(receiver());
  const env = {
    OTEL_DENO: "true",
    OTEL_SERVICE_NAME: "shop",
    OTEL_EXPORTER_OTLP_ENDPOINT: otlp.origin,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "authorization=collector-secret",
    OTEL_TRACES_SAMPLER: "parentbased_always_on",
    OTEL_BSP_SCHEDULE_DELAY: "100",
  };
  const fixture = use(await scene(FUNCTIONS, { env }));
  const out = await fixture.peer.collect("out");
  const input = { url: `${otlp.origin}/stock` };
  return { ...fixture, otlp, out, input };
});

Deno.test("a trace goes through fetch, ctx.call, a delayed ctx.publish and its retry", async () => {
  const { host, input, otlp, out, peer } = await tracedScene();
  out.length = 0;
  otlp.seen.fetched.length = 0;
  const { traceId, headers } = newTrace();
  const reply = await peer.call("order", input, {
    headers,
    messageId: "m-1",
    correlationId: "c-1",
  });
  assert.deepEqual(reply.json, { price: 5, variables: [] });

  const [order] = await otlp.spans(traceId, "process order");
  assert.deepEqual([order.parentSpanId, order.kind, order.service], [
    CALLER_SPAN,
    KIND.consumer,
    "shop",
  ]);
  assert.partialDeepStrictEqual(order.attributes, {
    "messaging.system": "rabbitmq",
    "messaging.operation.type": "process",
    "messaging.destination.name": "order",
    "messaging.message.id": "m-1",
    "messaging.message.conversation_id": "c-1",
  });
  const [fetched] = await otlp.spans(traceId, "GET");
  assert.equal(fetched.parentSpanId, order.spanId);
  assert.deepEqual(otlp.seen.fetched, [`00-${traceId}-${fetched.spanId}-01`]);

  const [call] = await otlp.spans(traceId, "send price");
  const [price] = await otlp.spans(traceId, "process price");
  assert.deepEqual([call.parentSpanId, call.kind, price.parentSpanId], [
    order.spanId,
    KIND.client,
    call.spanId,
  ]);

  const [publish] = await otlp.spans(traceId, "send audit");
  assert.deepEqual([publish.parentSpanId, publish.kind], [order.spanId, KIND.producer]);
  const attempts = await otlp.spans(traceId, "process audit", 2);
  assert.deepEqual(
    attempts.map(({ parentSpanId, attributes }) => [parentSpanId, attributes["error.type"]]),
    [[publish.spanId, "failed"], [publish.spanId, undefined]],
  );
  const [last] = await otlp.spans(traceId, "send out");
  await until("the audit's message", () => out.length === 1);
  assert.deepEqual(out[0].headers, {
    "warren-cause": `00-${traceId}-${last.parentSpanId}-01`,
    traceparent: `00-${traceId}-${last.spanId}-01`,
    tracestate: "a=1",
  });

  const ids = { function: "order", messageId: "m-1", attempt: 1, traceId, spanId: order.spanId };
  await host.logged({ message: "fetched", ...ids });
  await host.logged({
    event: "retry",
    function: "audit",
    attempt: 1,
    traceId,
    spanId: attempts[0].spanId,
  });
});

Deno.test("a span's destination is its exchange, key and queue, without empty parts", async () => {
  const { otlp, peer } = await tracedScene();
  for (const [key, consumed] of [["eu.7", "warren:eu.7:route"], ["route", "warren:route"]]) {
    const { traceId, headers } = newTrace();
    await peer.call(["warren", key], "", { headers });
    const destinations = {
      "process route": consumed,
      "send amq.topic": "amq.topic:order.7",
      "send amq.fanout": "amq.fanout",
      "send price": "price",
    };
    for (const [name, destination] of Object.entries(destinations)) {
      const [{ attributes }] = await otlp.spans(traceId, name);
      assert.equal(attributes["messaging.destination.name"], destination);
    }
  }
});

Deno.test("a trace goes on from an HTTP caller", async () => {
  const { host, input, otlp, out } = await tracedScene();
  out.length = 0;
  const { traceId, headers } = newTrace();
  const { origin } = await host.logged({ event: "gateway" });
  const response = await fetch(`${origin}/order`, {
    ...{ method: "POST", body: JSON.stringify(input) },
    headers: { ...headers, "content-type": "application/json" },
  });
  assert.equal((await response.json()).price, 5);
  const [served] = await otlp.spans(traceId, "POST");
  const [call] = await otlp.spans(traceId, "send order");
  const [order] = await otlp.spans(traceId, "process order");
  assert.deepEqual(
    [served.kind, served.parentSpanId, call.parentSpanId, order.parentSpanId],
    [KIND.server, CALLER_SPAN, served.spanId, call.spanId],
  );
  await until("the audit's message", () => out.length === 1);
  assert.equal(out[0].headers.tracestate, "a=1");
});

Deno.test("a call whose worker dies has its span, and one that is not sampled has none", async () => {
  const { otlp, peer } = await tracedScene();
  const [unsampled, sampled] = [newTrace("00"), newTrace()];
  await peer.call("price", "", { headers: unsampled.headers });
  await peer.call("crash", "", { headers: sampled.headers });
  const [crash] = await otlp.spans(sampled.traceId, "process crash");
  assert.deepEqual([crash.attributes["error.type"], crash.status.code], ["crashed", 2]);
  assert.deepEqual(otlp.seen.spans.filter(({ traceId }) => traceId === unsampled.traceId), []);
});

Deno.test("a message with no usable traceparent starts a trace", async () => {
  const { otlp, peer } = await tracedScene();
  await peer.call("price", "", { headers: { traceparent: "junk" }, messageId: "alone" });
  const span = await until(
    "its span",
    () => otlp.seen.spans.find(({ attributes }) => attributes["messaging.message.id"] === "alone"),
  );
  assert.ok(!span.parentSpanId);
});

Deno.test("no secret is exported or logged", async () => {
  await using fixture = await tracedScene.take();
  const { host, input, otlp, peer } = fixture;
  // The first attempt of "audit" throws the secret.
  const { traceId, headers } = newTrace();
  await peer.call("order", input, { headers });
  await otlp.spans(traceId, "process audit", 2);
  assert.equal((await host.stop()).code, 0);
  assert.deepEqual([...otlp.seen.logins], ["collector-secret"]);
  assert.doesNotMatch(otlp.seen.raw, /hunter2/);
  assert.doesNotMatch(host.output(), /collector-secret/);
});

Deno.test("with no exporter, a caller's trace is still passed on and logged", async () => {
  await using web = receiver();
  await using fixture = await scene(FUNCTIONS, {
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: web.origin },
  });
  await fixture.host.logged({ level: "warn", message: /set OTEL_DENO=true/ });
  const out = await fixture.peer.collect("out");
  const { traceId, headers } = newTrace();
  await fixture.peer.call("order", { url: web.origin }, { headers });
  await until("the audit's message", () => out.length === 1);
  const { "warren-cause": cause, ...passedOn } = out[0].headers;
  assert.deepEqual([passedOn, parseTraceparent(cause).traceId], [headers, traceId]);
  await fixture.host.logged({ message: "fetched", traceId });
  assert.equal(web.seen.raw, "");
});

Deno.test("a callback that is bound to a call's context stays that call's when another runs it", async () => {
  const { host, peer } = await tracedScene();
  for (const messageId of ["first", "second"]) await peer.call("batcher", messageId, { messageId });
  assert.equal((await host.logged({ message: "bound in first" })).messageId, "first");
});

Deno.test("a traceparent reads back as it was written, and all-zero ids are none", async () => {
  const hex = (length) => fc.stringMatching(new RegExp(`^[1-9a-f][0-9a-f]{${length - 1}}$`));
  const ids = fc.record({ traceId: hex(32), spanId: hex(16), traceFlags: fc.nat(255) }, {
    noNullPrototype: true,
  });
  await fc.assert(
    fc.property(ids, (one) => {
      assert.deepEqual(parseTraceparent(formatTraceparent(one)), one);
      assert.equal(
        parseTraceparent(formatTraceparent({ ...one, spanId: "0".repeat(16) })),
        undefined,
      );
      assert.equal(parseTraceparent(formatTraceparent(one).slice(1)), undefined);
    }),
    { seed: 8 },
  );
});
