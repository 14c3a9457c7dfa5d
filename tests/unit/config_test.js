import assert from "node:assert/strict";
import { z } from "zod";
import { fromPortable, toPortable } from "../../host/config/portable.ts";
import { toSettings } from "../../host/config/to_settings.ts";
import { project } from "../support/project.js";
import { scene } from "../support/scene.js";
import { shared } from "../support/shared.js";

const OK = "export default () => 'ok';";
const withConfig = (config) => `export const config = ${config}; ${OK}`;

/** As a config reaches the host from a worker. */
const settingsOf = (config) =>
  toSettings("f", fromPortable(JSON.parse(JSON.stringify([toPortable(config)]))[0]));

Deno.test("an empty config has the documented defaults", () => {
  assert.deepEqual(settingsOf({}), {
    ...{ name: "f", bindings: [], broadcast: false, body: undefined, concurrency: 32 },
    ...{ timeout: 30_000, memory: 256 * 2 ** 20, maxBody: 16 * 2 ** 20, idle: 300_000 },
    queue: { name: "f", type: undefined, durable: undefined, arguments: {}, declare: true },
    retry: { attempts: 5, delay: 1000, factor: 5, maxDelay: 600_000, requests: false },
    ...{ validates: { input: false, output: false }, http: undefined, envelope: undefined },
    ...{ idempotency: undefined, rateLimit: undefined, batch: undefined, schedule: undefined },
    ...{ ordered: false, usesStore: false, reply: true, breaker: undefined },
    ...{ group: undefined, transaction: false, workflow: undefined },
    hooks: { onFailure: false, onStop: false },
  });
});

Deno.test("a mistake in config is named with its key, its value and the nearest key", () => {
  const cycle = {};
  cycle.queue = cycle;
  const cases = [
    [{ concurency: 4 }, /^config.concurency \(set to 4\) .* "concurrency"\?$/],
    [{ routing_key: "a" }, /^config.routing_key \(set to "a"\) .* "routingKey"\?$/],
    [{ queue: { durabel: true } }, /^config.queue.durabel \(set to true\) .* "durable"\?$/],
    [{ exchange: { name: "x", typ: "a" } }, /^config.exchange.typ .* "type"\?$/],
    [{ exchange: "x", match: { al: {} } }, /^config.match.al .* "all"\?/],
    [{ retry: { attempt: 2 } }, /^config.retry.attempt .* "attempts"\?$/],
    [{ concurrency: "4" }, /^config.concurrency must be a whole number .*; got "4"$/],
    [{ concurrency: 0 }, /from 1 to 65535; got 0$/],
    [{ concurrency: 1e30 }, /^config.concurrency must be .*; got 1e\+30$/],
    [{ concurrency: Infinity }, /^config.concurrency .*; got Infinity$/],
    [{ concurrency: 4n }, /; got 4n$/],
    [{ timeout: "30" }, /^config.timeout must be milliseconds or .*; got "30"$/],
    [{ timeout: "2d" }, /^config.timeout must be from 1ms to 1d; got "2d"$/],
    [{ timeout: NaN }, /; got NaN$/],
    [{ maxBody: "1 ton" }, /^config.maxBody must be bytes or .*; got "1 ton"$/],
    [{ body: "JSON" }, /^config.body must be one of "json", "text", "bytes", "form"; got "JSON"$/],
    [{ broadcast: "yes" }, /^config.broadcast must be true or false; got "yes"$/],
    [{ idle: true }, /^config.idle must be .*; got true$/],
    [{ retry: true }, /^config.retry must be false, or .*; got true$/],
    [{ queue: () => {} }, /^config.queue must be a name, or .*; got a function$/],
    [{ queue: "" }, /^config.queue must be a name of at least one character; got ""$/],
    [{ queue: "é".repeat(128) }, /^config.queue must be at most 255 bytes; got "é+…$/],
    [{ queue: "q".repeat(251) }, /at most 250 bytes$/],
    [{ queue: "a\ud800" }, /^config.queue must be .*; got "a\\ud800"$/],
    [{ queue: "amq.x" }, /"amq.x".* must not start with/],
    [{ queue: { type: "stream" } }, /^config.queue.type must be one of .*; got "stream"$/],
    [{ queue: { type: "quorum", durable: false } }, /always durable$/],
    [{ queue: { arguments: new Map() } }, /^config.queue.arguments must be .*; got a Map$/],
    [{ queue: { arguments: { "x-a": [] } } }, /^config.queue.arguments\["x-a"\] .*; got \[\]$/],
    [
      { queue: { arguments: { ["k".repeat(256)]: 1 } } },
      /^Each key .* at most 255 bytes; got "k+…$/,
    ],
    [{ queue: { arguments: { durable: false } } }, /durable.*config.queue.durable/],
    [{ routingKey: /a/ }, /^config.routingKey .*; got a RegExp$/],
    [{ routingKey: ["a", 1] }, /^config.routingKey\[1\] must be a string; got 1$/],
    [{ routingKey: [] }, /at least one key; got \[\]$/],
    [{ exchange: { type: "topic" } }, /^config.exchange.name must be .*; got nothing$/],
    [{ exchange: "a\nb" }, /^config.exchange .*line break/],
    [{ match: { all: { a: 1 } } }, /^config.match needs config.exchange/],
    [{ exchange: "x", match: { all: {}, any: {} } }, /^config.match must be either/],
    [{ exchange: "x", match: { all: { "x-match": "any" } } }, /^config.match .*x-match/],
    [{ idempotency: { key: "id" } }, /^config.idempotency.key must be a function.*; got "id"$/],
    [{ http: "/a" }, /^config.http must be one of GET, .*; got "\/a"$/],
    [{ http: { async: true } }, /^config.http.route must be one of GET, .*; got nothing$/],
    [{ http: { route: "GET /a", asinc: true } }, /^config.http.asinc .* "async"\?$/],
    [{ http: { route: "GET /a" }, body: "text" }, /^config.http cannot be a GET with body/],
    [{ http: "GET /*/a" }, /^config.http must be one of GET, /],
    [{ http: ["GET /a", "/b"] }, /^config.http\[1\] must be one of GET, /],
    [{ http: [] }, /^config.http must be a list of at least one route/],
    [{ http: ["GET /:a", "get /:b/"] }, /no two routes match the same requests/],
    [
      { http: { route: "GET /a", cors: ["https://a.example/"] } },
      /^config.http.cors\[0\] .*no path/,
    ],
    [{ http: { route: "GET /a", cors: ["null"] } }, /^config.http.cors\[0\] must be an origin/],
    [{ http: { route: "GET /a", cors: true } }, /^config.http.cors must be a list of origins, or/],
    [
      { http: { route: "GET /a", cors: { origins: ["*"], credentials: true } } },
      /every site could/,
    ],
    [{ rateLimit: { limit: 5 } }, /^config.rateLimit.per must be /],
    [{ batch: { size: 9 }, concurrency: 8 }, /^config.batch.size \(9\) cannot be more than/],
    [{ orderBy: () => "", retry: { attempts: 9 } }, /config.retry must add up to 20m at most/],
    [{ orderBy: () => "", rateLimit: { limit: 1, per: "1m" } }, /concurrency must be 8 at most/],
    [{ orderBy: () => "", rateLimit: { limit: 1, per: "1h" } }, /a start every 8m/],
    [{ orderBy: () => "", broadcast: true, queue: "q".repeat(211) }, /at most 210 bytes$/],
    [{ schedule: "61 * * * *" }, /^config.schedule must be a cron .*; got "61 \* \* \* \*": /],
    [{ schedule: "0 0 30 2 *" }, /never comes$/],
    [{ schedule: { cron: "* * * * *", timezone: "Mars" } }, /timezone .*; got "Mars"$/],
    [{ body: 1, timeout: -1 }, /^config.body .*; got 1\nconfig.timeout .*; got -1$/],
    [null, /^config must be an object; got null$/],
    [() => ({}), /^config must be an object; got a function$/],
    [Promise.resolve({}), /^config must be an object; got a Promise$/],
    [cycle, /^config.queue.queue /],
  ];
  const wrong = cases.flatMap(([config, expected]) => {
    try {
      return [`${Deno.inspect(config)} was accepted as ${settingsOf(config).name}`];
    } catch ({ message }) {
      return expected.test(message) ? [] : [`${expected} does not match: ${message}`];
    }
  });
  assert.deepEqual(wrong, []);
});

Deno.test("any two features go together, or are refused with a reason", () => {
  const features = Object.entries({
    ...{ idempotency: true, rateLimit: { limit: 1, per: "1s" }, orderBy: () => "" },
    ...{ batch: { size: 2 }, schedule: "* * * * *", broadcast: true, http: "POST /a" },
    ...{ envelope: "nestjs", input: z.string(), output: z.string(), retry: { attempts: 2 } },
  });
  const refused = [];
  for (const [index, one] of features.entries()) {
    for (const other of features.slice(index + 1)) {
      try {
        settingsOf(Object.fromEntries([one, other]));
      } catch ({ message }) {
        refused.push(message.replace(/^config.(\w+) cannot go with config.(\w+): .+/, "$1 $2"));
      }
    }
  }
  assert.deepEqual(refused.sort(), [
    ...["http envelope", "idempotency envelope"],
    ...["schedule broadcast", "schedule envelope", "schedule input"],
  ]);
});

Deno.test("with Celery's envelope, idempotency is allowed and the queue's own exchange is direct", () => {
  const celery = (config) => settingsOf({ envelope: "celery", queue: "celery", ...config });
  assert.equal(celery({ idempotency: true }).idempotency.computed, false);
  const typeOf = (exchange) => celery({ exchange }).bindings[0].exchange.type;
  assert.deepEqual(["celery", "other", { name: "celery", type: "topic" }].map(typeOf), [
    "direct",
    undefined,
    "topic",
  ]);
  assert.throws(() => celery({ taskRoutes: { a: "" } }), /config\.taskRoutes\.a must be a name/);
  assert.throws(() => settingsOf({ taskRoutes: {} }), /taskRoutes needs envelope: "celery"/);
});

Deno.test("a function is named by its path, and helpers and tests are not functions", async () => {
  const found = ["a.ts", "b.js", "c.mts", "d.mjs", "deep/er/e.ts", "latest.ts", "é f.ts"];
  const skipped = [
    ...["_a.ts", ".a.ts", "_lib/a.ts", ".cache/a.ts", "node_modules/a/a.js", "deep/_a.ts"],
    ...["a.d.ts", "a_test.ts", "a.test.js", "a.json", "a.ts~", "README.md"],
  ];
  const files = [...found, ...skipped].map((file) => [`functions/${file}`, OK]);
  await using fixture = await project(Object.fromEntries(files));
  const listed = JSON.parse((await fixture.run(["list", "--json"])).stdout);
  const names = ["a", "b", "c", "d", "deep.er.e", "latest", "é f"];
  assert.deepEqual(
    listed.map(({ name, file, queue }) => [name, file, queue?.name]),
    names.map((name, index) => [name, `functions/${found[index]}`, name]),
  );
});

const brokenScene = shared(async (use) => {
  const broken = {
    "syntax.ts": ["export default (a: => {", /syntax.ts:1:\d+/],
    "nothing.ts": ["export const a = 1;", /default export must be a function/],
    "typo.ts": [withConfig("{ timout: '1s' }"), /config.timout \(set to "1s"\).*"timeout"/],
    "throws.ts": ["throw new Error('no database');", /no database/],
    "imports.ts": [`import "./_gone.ts"; ${OK}`, /_gone.ts/],
    "one.ts": [withConfig("{ queue: 'q' }"), /"q" is also the queue of functions\/two.ts/],
    "two.ts": [withConfig("{ queue: 'q' }"), /"q" is also the queue of functions\/one.ts/],
    "a.b.ts": [OK, /functions\/a\/b.ts would be the function "a.b" too/],
  };
  const files = Object.entries(broken).map(([file, [text]]) => [`functions/${file}`, text]);
  const fixture = use(
    await scene({
      ...Object.fromEntries(files),
      ...{ "functions/a/b.ts": OK, "functions/good.ts": OK, "functions/loop.ts": "while (true);" },
    }),
  );
  return { ...fixture, broken, files };
});

Deno.test("a broken function stops alone, and the rest serve", async () => {
  const { host, peer, vhost } = await brokenScene();
  await host.logged({ function: "good", event: "serving" });
  assert.equal((await peer.call("good")).text, "ok");
  const queues = (await vhost.queues()).filter(({ name }) => !/^(warren|amq)\./.test(name));
  assert.deepEqual(queues.map(({ name }) => name).sort(), ["good", "good.dead"]);
});

Deno.test("the host's log and check both give a broken function's file and the cause", async () => {
  const { broken, files, host } = await brokenScene();
  // check would wait for the loop too.
  await using copy = await project({ ...Object.fromEntries(files), "functions/a/b.ts": OK });
  const { code, stdout, stderr } = await copy.run(["check"]);
  assert.deepEqual([code, stdout], [1, "8 functions, 8 problems\n"]);
  for (const [file, [, cause]] of Object.entries(broken)) {
    const named = new RegExp(`functions/${file}: `);
    assert.match((await host.logged({ level: "error", message: named })).message, cause);
    assert.match(stderr.split(/^(?=functions\/)/m).find((text) => named.test(text)), cause);
  }
});

Deno.test("an endless loop at the top level is ended", async () => {
  const { host, peer } = await brokenScene();
  await host.logged({ level: "error", message: /functions\/loop.ts: .*10s/ });
  assert.equal((await peer.call("good")).text, "ok");
});

Deno.test("breaker and retry.for have their defaults and limits", () => {
  assert.deepEqual(toSettings("f", { breaker: true }).breaker, { after: 10, wait: 5000 });
  assert.equal(toSettings("f", { breaker: false }).breaker, undefined);
  assert.equal(toSettings("f", { retry: { for: "6h" } }).retry.for, 6 * 36e5);
  assert.throws(() => toSettings("f", { breaker: { wait: "1h" } }), /breaker\.wait must be from/);
  assert.throws(() => toSettings("f", { retry: { for: "1h", attempts: 2 } }), /cannot go with/);
});
