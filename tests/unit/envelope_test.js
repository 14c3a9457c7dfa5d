import assert from "node:assert/strict";
import { brotliCompressSync, deflateSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { run, runBatch } from "warren/testing";
import { utf8 } from "../../host/message/bytes.ts";
import { celery } from "../../host/message/envelopes/celery.ts";
import { nestjs } from "../../host/message/envelopes/nestjs.ts";
import { fieldsOf } from "../../host/message/table.ts";

Deno.test("a NestJS error reply has its request's id, or else the correlationId", () => {
  const idFor = (body) =>
    nestjs.wrapError({}, { body: utf8(body), properties: { correlationId: "property" } }).id;
  assert.equal(idFor('{"pattern":"p","data":1,"id":"own"}'), "own");
  assert.equal(idFor('{"id":"own","pattern":"p","data":{"id":"inner"}}'), "own");
  const large = JSON.stringify({ data: "x".repeat(70_000), id: "own" });
  for (const body of ['{"pattern":"p"}', "null", 'not JSON "id":"own"}', large]) {
    assert.equal(idFor(body), "property");
  }
});

/** Runs a Celery function on `body`. */
const runTask = (handler, body, { config, headers, ...options } = {}) =>
  run({ default: handler, config: { envelope: "celery", ...config } }, body, {
    headers: { task: "add", id: "parent", ...headers },
    ...options,
  });

const inputOf = async (body, options) => {
  let input;
  const { error } = await runTask((given) => void (input = given), body, options);
  return input ?? error;
};

const marked = (__type__, __value__) => ({ __type__, __value__ });

Deno.test("Celery: kombu's type markers are read, and any other object is left alone", async () => {
  const others = [
    marked("money", 1),
    { ...marked("decimal", "1"), more: 1 },
    JSON.parse('{"__proto__":[1]}'),
  ];
  const pairs = [
    [marked("datetime", "2024-02-29T12:00:00.123456+02:00"), new Date("2024-02-29T10:00:00.123Z")],
    [marked("datetime", "2024-02-29T12:00:00"), new Date("2024-02-29T12:00:00Z")],
    [marked("date", "2024-02-29"), "2024-02-29"],
    [marked("time", "12:30:00"), "12:30:00"],
    [marked("decimal", "0.10"), "0.10"],
    [
      marked("uuid", { hex: "0123456789abcdef0123456789abcdef" }),
      "01234567-89ab-cdef-0123-456789abcdef",
    ],
    [marked("bytes", "é"), new Uint8Array([0xc3, 0xa9])],
    [marked("base64", "/wA="), new Uint8Array([255, 0])],
    ...others.map((other) => [other, other]),
  ];
  const [sent, read] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
  assert.deepEqual(await inputOf([sent, { deep: [{ sent }] }]), {
    args: read,
    kwargs: { deep: [{ sent: read }] },
  });
  for (const type of ["datetime", "uuid", "base64"]) {
    assert.match(
      (await inputOf([[marked(type, "?")], {}])).message,
      new RegExp(`marked as ${type}`),
    );
  }
  assert.deepEqual(
    (await runTask(() => new Uint8Array([255, 0]), [[], {}])).result,
    marked("base64", "/wA="),
  );
});

Deno.test("Celery: a compressed body is inflated no further than maxBody", async () => {
  const formats = { "x-gzip": deflateSync, "x-brotli": brotliCompressSync, zstd: zstdCompressSync };
  for (const [label, compress] of Object.entries(formats)) {
    const read = (bytes) =>
      inputOf(new Uint8Array(bytes), {
        contentType: "application/json",
        headers: { compression: `application/${label}` },
        config: { maxBody: "1KB" },
      });
    assert.deepEqual(await read(compress("[[1], {}, null]")), { args: [1], kwargs: {} });
    assert.equal((await read(compress(" ".repeat(9999)))).code, "too_large");
    assert.equal((await read(utf8("[[1], {}, null]"))).code, "bad_input");
  }
});

Deno.test("Celery: a task's terms are read from headers of any type", async () => {
  const termsOf = (headers) => celery.reporting.termsOf(fieldsOf(headers));
  const [eta, expires] = ["2030-01-01T09:00:00.5+09:00", "2030-01-02T00:00:00"];
  assert.deepEqual(termsOf({ id: "a", eta, expires, timelimit: [1.5, 1], ignore_result: true }), {
    ...{ id: "a", silent: true, timeout: 1500 },
    ...{ notBefore: Date.UTC(2030, 0, 1) + 500, expires: Date.UTC(2030, 0, 2) },
  });
  for (const junk of [null, -1, { a: 1 }, [[1]], [null, 5], "x".repeat(256)]) {
    const terms = termsOf({
      id: junk,
      eta: junk,
      expires: junk,
      timelimit: junk,
      ignore_result: junk,
    });
    assert.deepEqual(Object.values(terms).filter(Boolean), []);
  }
  assert.match(
    (await inputOf([[], {}], { headers: { eta: "soon" } })).message,
    /eta must be a time/,
  );
});

Deno.test("Celery: the next task goes by its signature, taskRoutes or a handler of its name", async () => {
  const taskRoutes = { "a.*": "short", "a.b.*": "long", "a.exact": "exact" };
  const handlers = { add: () => 1, "a.own"() {}, "a.exact"() {} };
  const expected = [
    ["stated", "a.exact", { queue: "stated" }],
    ["topic key", "a.exact", { exchange: "topic", routing_key: "key" }],
    ...[["exact", "a.exact"], ["own", "a.own"], ["long", "a.b.c"], ["short", "a.c"]],
    ["celery", "constructor"],
  ];
  const callbacks = expected.map(([, task, options]) => ({ task, options }));
  const { published } = await runTask(handlers, [[], {}, { callbacks }], {
    config: { queue: "own", taskRoutes },
  });
  assert.deepEqual(
    published.map(({ target }) => `${target.exchange} ${target.routingKey}`.trim()),
    expected.map(([where]) => where),
  );
});

Deno.test("Celery: a signature with no id gets the same each time, and keeps its markers", async () => {
  const step = { task: "next", args: [marked("decimal", "1.0")] };
  const idsAfter = async (id) => {
    const { published } = await runTask(() => 2n ** 64n, [[], {}, {
      callbacks: [step],
      chain: [step],
    }], { headers: { id }, event: true });
    assert.deepEqual(published[1].value[0], [2n ** 64n, ...step.args]);
    return published.map(({ headers }) => headers.id);
  };
  const [first, again, other] = await Promise.all(["a", "a", "b"].map(idsAfter));
  assert.deepEqual(first, again);
  assert.equal(new Set([...first, ...other]).size, 4);
});

Deno.test("Celery: each task of a batch passes its own result on", async () => {
  const file = {
    config: { envelope: "celery", batch: { size: 2 } },
    default: (tasks) => tasks.map(({ args }) => args[0] * 2),
  };
  const runs = await runBatch(file, [1, 2].map((n) => [[n], {}, { chain: [{ task: "next" }] }]));
  assert.deepEqual(runs.map(({ published }) => published.map(({ value }) => value[0])), [[[2]], [[
    4,
  ]]]);
});

Deno.test("Celery: any embed is either refused before the function runs, or sent after it", async () => {
  const junk = fc.jsonValue({ maxDepth: 1 });
  const names =
    "task_id reply_to queue priority countdown eta expires time_limit headers link stamped_headers";
  const { signature } = fc.letrec((tie) => ({
    signature: fc.oneof({ maxDepth: 3 }, junk, {
      weight: 9,
      arbitrary: fc.record({
        task: fc.constant("next"),
        subtask_type: fc.constantFrom(null, null, "group", "chain", "chord"),
        kwargs: fc.record({ tasks: fc.array(tie("signature"), { maxLength: 2 }) }),
        options: fc.dictionary(fc.constantFrom(...names.split(" ")), junk, { maxKeys: 2 }),
      }, { requiredKeys: ["task"] }),
    }),
  }));
  const outcomes = new Set();
  const property = fc.asyncProperty(signature, async (step) => {
    let ran = false;
    const { error } = await runTask(() => ran = true, [[], {}, { chain: [step] }]);
    assert.equal(error?.code, ran ? undefined : "bad_input");
    outcomes.add(ran);
  });
  await fc.assert(property, { seed: 18, numRuns: 200 });
  assert.equal(outcomes.size, 2);
});

Deno.test("Celery: a link_error that cannot be sent keeps no one else from being told", () => {
  const waiting = (task_id, reply_to) => ({ task: "next", options: { task_id, reply_to } });
  const embed = {
    chain: [waiting("long", "x".repeat(256)), waiting("last", "inbox")],
    errbacks: ["junk", { task: "alert" }],
  };
  const { reports, publications } = celery.reporting.afterFailure(
    { code: "failed", message: "Lost", id: "1" },
    [[], {}, embed],
    { properties: { correlationId: "parent" } },
    { maxBody: 9999, queueFor() {} },
  );
  assert.deepEqual(reports.map(({ properties }) => properties.correlationId), ["last"]);
  assert.deepEqual(publications.map(({ body }) => JSON.parse(new TextDecoder().decode(body))[0]), [[
    "parent",
  ]]);
});

Deno.test("Celery: a next task of the same name stays with a function that has one handler", async () => {
  const callbacks = [{ task: "add" }, { task: "other" }];
  const { published } = await runTask(() => 1, [[], {}, { callbacks }], {
    config: { queue: "own" },
  });
  assert.deepEqual(published.map(({ target }) => target.routingKey), ["own", "celery"]);
});

Deno.test("Celery: a pattern in taskRoutes that could never match is refused", async () => {
  await assert.rejects(
    runTask(() => 1, [[], {}], { config: { taskRoutes: { "*.email": "mail" } } }),
    /taskRoutes cannot have the key "\*\.email"/,
  );
});

Deno.test("Celery: a small body cannot make a worker build messages without bound", async () => {
  const many = (options) => Array(400).fill({ task: "next", options });
  const big = "x".repeat(100_000);
  // Each member of the group gets its own copy of the argument.
  const group = { task: "group", subtask_type: "group", args: [big], kwargs: { tasks: many() } };
  const refused = await inputOf([[], {}, { chain: [group] }], { config: { maxBody: "1MB" } });
  assert.equal(refused.code, "too_large");

  const { reports, problem } = celery.reporting.afterFailure(
    { code: "failed", message: big, id: "1" },
    [[], {}, { chain: many({ task_id: "step", reply_to: "inbox" }) }],
    { properties: {} },
    { maxBody: 1e6, queueFor() {} },
  );
  assert.ok(reports.length > 0 && reports.length < 400);
  assert.match(problem, /more than maxBody and 32MB/);
});

Deno.test("an envelope's error does not advise a body setting, which it would refuse", async () => {
  const json = "application/json";
  const unreadable = [
    [utf8("[[NaN], {}]"), { contentType: json }, /no NaN/],
    [utf8("[".repeat(1001)), { contentType: json }, /Flatten it\.$/],
    [Uint8Array.of(0xff), { contentType: json }, /not valid utf-8/],
    [utf8("[]"), { contentType: `${json}; charset=klingon` }, /not supported\.$/],
    [utf8("[]"), { contentType: `${json}; charset=utf-16` }, /no byte order mark/],
  ];
  for (const envelope of ["celery", "nestjs"]) {
    for (const [body, labels, cause] of unreadable) {
      const { message } = await inputOf(body, { ...labels, config: { envelope } });
      assert.match(message, cause);
      assert.doesNotMatch(message, /body: "/);
    }
  }
});
