// The pure parts of the admin server: what it keeps, adds up and makes up for the dashboard.

import assert from "node:assert/strict";
import { z } from "zod";
import { toSettings } from "../../host/config/to_settings.ts";
import { Stats } from "../../host/dispatch/stats.ts";
import { configOf } from "../../host/web/admin/views/config_rows.ts";
import { exampleOf } from "../../host/web/admin/views/example.ts";
import { History, ratesOf } from "../../host/web/admin/history.ts";
import { LogBuffer } from "../../host/web/admin/log_buffer.ts";
import { treeOf } from "../../host/web/admin/views/trace.ts";

const record = ({ level, message, ...fields }, byFunction) => ({
  level,
  message,
  fields,
  byFunction,
});

Deno.test("the log that is kept for the page is bounded", () => {
  const buffer = new LogBuffer();
  for (let n = 0; n < 2000; n++) {
    buffer.add(record({ level: "info", function: "short", message: `<${n}>` }, true));
    buffer.add(record({ level: "info", function: "long", message: "x".repeat(10_000), n }, true));
    buffer.add(
      record({ level: "error", function: "long", message: "x".repeat(10_000), code: "x" }, false),
    );
  }
  const short = (text) => buffer.search({ name: "short", text }).map(({ message }) => message);
  assert.deepEqual(short().slice(199), ["<1999>"]);
  assert.deepEqual([short("<999>"), short("<1000>")], [[], ["<1000>"]]);
  assert.ok(JSON.stringify(buffer.search({ name: "long" })).length < 100_000);
  assert.equal(buffer.search({ name: "long" }).at(-2).fields, "n=1999");
  buffer.keepOnly(new Map());
  assert.deepEqual(short(), []);
});

Deno.test("a failure keeps its lines, whether they come before its record or after", () => {
  const buffer = new LogBuffer();
  const line = (message, spanId, level = "info") =>
    buffer.add(record({ level, function: "job", message, spanId }, true));
  const others = (count) => Array.from({ length: count }, (_, n) => line("noise", `${n}`, "error"));
  line("before", "failing");
  others(600);
  buffer.add(
    record(
      { level: "warn", function: "job", message: "failed", code: "x", spanId: "failing" },
      false,
    ),
  );
  line("after", "failing");
  others(5000);
  const kept = buffer.search({ name: "job" }).filter(({ failed }) => failed);
  assert.deepEqual(kept.map(({ message }) => message), ["before", "failed", "after"]);
});

const attempt = (duration) => ({ duration, attempt: 1, message: { properties: {} } });

Deno.test("history gives rates and percentiles for each period, and forgets", () => {
  const [stats, history] = [new Stats(), new History()];
  for (let ms = 101; ms <= 196; ms++) stats.succeeded(attempt(ms));
  for (let ms = 197; ms <= 200; ms++) stats.failed(attempt(ms), { code: "failed" }, "retried");
  history.sample([stats]);
  history.sample([stats]);
  assert.deepEqual(history.periods(stats, 2, 1).map((period) => ratesOf([period])), [
    { rate: 50, errors: 2, p50: 150, p99: 199 },
    { rate: 0, errors: 0 },
  ]);
  for (let step = 0; step < 150; step++) history.sample([stats]);
  assert.deepEqual(history.periods(stats, 1, 1000), [null]);
});

Deno.test("the percentiles of several hosts are those of all their calls", () => {
  const periodOf = (calls, duration) => {
    const [stats, history] = [new Stats(), new History()];
    for (let n = 0; n < calls; n++) stats.succeeded(attempt(duration));
    history.sample([stats]);
    return JSON.parse(JSON.stringify(history.periods(stats, 1, 1)[0]));
  };
  const { rate, p50, p99 } = ratesOf([periodOf(90, 10), null, periodOf(10, 1000)]);
  assert.equal(rate, 50);
  assert.ok(p50 > 8 && p50 <= 10 && p99 > 800 && p99 <= 1000, `${p50} and ${p99}`);
});

Deno.test("a trace has what its matches caused, once each, and nothing else", () => {
  const call = (spanId, parentId, at) => ({ spanId, parentId, at, duration: 0 });
  // The second match was caused by the first, through a call that does not match.
  const matches = [call("c", "b", 4), call("a", "before", 1), call("again", "before", 9)];
  const others = [call("d", "a", 3), call("b", "a", 2), call("before"), call("x", "before", 0)];
  const tree = treeOf(matches, others).map(({ spanId, depth }) => " ".repeat(depth) + spanId);
  assert.deepEqual(tree, ["a", " b", "  c", " d", "again"]);
});

const tree = z.object({
  name: z.string().min(9),
  get children() {
    return z.array(tree).optional();
  },
});

const SCHEMAS = {
  "a schema that refers to itself": [tree],
  formats: [
    ...["uuid", "uuidv7", "email", "url", "ipv4", "ipv6", "cidrv4", "ulid", "cuid2", "nanoid"]
      .concat("base64", "e164", "hex", "hostname").map((format) => z[format]()),
    ...["date", "time", "datetime", "duration"].map((format) => z.iso[format]()),
  ],
  patterns: [
    z.string().regex(/^[A-Z]{3}-\d{4,}$/),
    z.string().regex(/^(EUR|USD)$/),
    z.string().regex(/^\p{Lu}\p{Ll}+$/u),
    z.string().regex(/^[^@\s]+@[^@\s]+$/),
    z.string().regex(/^\d+$/).length(16),
    z.string().uppercase().length(2),
    z.string().startsWith("ord_").min(12),
    z.string().endsWith(".pdf").includes("-").startsWith("inv"),
  ],
  numbers: [
    z.number().gt(0).lt(1),
    z.int().min(5),
    z.int().gt(0.5).lt(3),
    z.int().negative(),
    z.int().multipleOf(50),
    z.number().multipleOf(0.05).min(1.02),
  ],
  "lists and objects": [
    z.array(z.int().min(5)).min(12),
    z.tuple([z.boolean(), z.literal(7)]),
    z.record(z.enum(["a", "b"]), z.number()),
    z.object({ a: z.string().max(2).nullable() }).and(z.object({ b: z.enum(["x", "y"]) })),
    z.discriminatedUnion("kind", [z.object({ kind: z.literal("a"), at: z.iso.date() })]),
  ],
};

for (const [kind, schemas] of Object.entries(SCHEMAS)) {
  Deno.test(`the example fits its schema: ${kind}`, () => {
    for (const schema of schemas) {
      const json = z.toJSONSchema(schema, { target: "draft-7", io: "input" });
      const example = exampleOf(json);
      assert.ok(schema.safeParse(example).success, JSON.stringify([example, json]));
    }
  });
}

Deno.test("an example has distinct items where asked, and is bounded whatever its pattern", () => {
  for (const items of [{ type: "string" }, { type: "integer" }, { enum: [1, 2, 3] }]) {
    assert.equal(
      new Set(exampleOf({ type: "array", minItems: 3, uniqueItems: true, items })).size,
      3,
    );
  }
  for (const pattern of ["(a{99999}){99999}", "^(a+)+b$", "("]) {
    assert.ok(exampleOf({ type: "string", pattern }).length < 100, pattern);
  }
});

Deno.test("the config shows attempts only where they apply", () => {
  const shown = (retry) => new Map(configOf(toSettings("f", { retry }))).get("retry");
  assert.match(shown({}), /attempts: 5/);
  assert.match(shown({ for: "6h" }), /^(?!.*attempts).*for: 6h/);
});

Deno.test("the config shows routes, CORS, groups and workflows as they are written", () => {
  const shown = (config) => Object.fromEntries(configOf(toSettings("f", config)));
  const route = ["POST /orders", "GET /orders/:id"];
  const cors = { origins: ["https://a.example", "https://b.example"], headers: ["x-a", "x-b"] };
  const rows = shown({ http: { route, cors }, group: "shop", workflow: { keep: "2d" } });
  assert.partialDeepStrictEqual(rows, {
    "http.route": "POST /orders\nGET /orders/:id",
    "http.cors.origins": "https://a.example\nhttps://b.example",
    "http.cors.headers": "x-a, x-b",
    "http.cors.credentials": "false",
    "group": "shop",
    "transaction": "false",
    "workflow.keep": "2d",
  });
  assert.equal(shown({ http: { route, cors: cors.origins } })["http.cors.headers"], "any");
  assert.deepEqual(
    Object.keys(shown({})).filter((name) => /^(http|workflow|group)/.test(name)),
    [],
  );
});
