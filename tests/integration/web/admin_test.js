import assert from "node:assert/strict";
import { request } from "node:http";
import { gzipSync } from "node:zlib";
import { source, times } from "../../support/function_source.js";
import { need, run } from "../../support/programs.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/.env": "STRIPE_KEY=sk_secret_value",
  "functions/echo.js": source("(input) => input"),
  'functions/a"bc.js': source("() => 1"),
  "functions/dies.js": source("() => Deno.exit(1)"),
  "functions/broken.js": "throw new Error('cannot reach postgres://app:hunter2@db/shop')",
  "functions/flaky.js": source("() => { throw new Error('no') }", {
    retry: { attempts: 2, delay: 1 },
  }),
  "functions/leaky.js": source("() => { throw new Error('at postgres://app:hunter2@db/shop') }", {
    retry: false,
  }),
  "functions/refuses.js": source(
    "(code) => { throw Object.assign(new Error('no'), { name: 'PermanentError', code }) }",
  ),
};

/** With node:http, since fetch does not let a caller set Host. */
function ask(url, headers = {}, body = undefined) {
  return new Promise((resolve, reject) => {
    const method = body ? "POST" : "GET";
    request(url, { method, headers, agent: false }, async (response) => {
      const text = (await Array.fromAsync(response.setEncoding("utf8"))).join("");
      const json = /json/.test(response.headers["content-type"]) ? JSON.parse(text) : undefined;
      resolve({ status: response.statusCode, headers: response.headers, text, json });
    }).on("error", reject).end(body && JSON.stringify(body));
  });
}

const admin = shared(async (use) => {
  const parts = use(await scene(FILES));
  const origin = await parts.host.admin();
  const token = Deno.readTextFileSync(parts.project.path(".warren/token")).trim();
  const bearer = { authorization: `Bearer ${token}` };
  return {
    ...parts,
    origin,
    token,
    bearer,
    api: (path, body) => ask(`${origin}/api/${path}`, bearer, body),
    stateOf: async (name) => (await ask(`${origin}/readyz`)).json.functions[name],
  };
});

Deno.test("the admin server refuses all data and actions without the token", async () => {
  const { host, origin, token, stateOf } = await admin();
  const reads = ["overview", "function", "log", "dead", "dead/letter", "trace", "routing"].map((
    path,
  ) => [path]);
  const acts = ["pause", "resume", "try", "dead/replay", "dead/purge"].map((path) => [path, {}]);
  reads.push(["runs"], ["runs/run"]);
  acts.push(["runs/notify", {}], ["runs/cancel", {}], ["runs/retry", {}]);
  for (const [path, body] of [...reads, ...acts]) {
    for (const headers of [{}, { authorization: `Bearer ${token}x` }, { cookie: token }]) {
      const { status } = await ask(
        `${origin}/api/${path}?name=echo&token=${token}`,
        headers,
        body,
      );
      assert.equal(status, 401, path);
    }
  }
  assert.equal(await stateOf("echo"), "serving");
  assert.ok(!host.output().includes(token));
});

Deno.test("the admin server refuses other sites, and names that may have been rebound", async () => {
  const { origin, bearer, stateOf } = await admin();
  for (const from of [{ origin: "http://other.test" }, { "sec-fetch-site": "same-site" }]) {
    const answer = await ask(`${origin}/api/pause?name=echo`, { ...bearer, ...from }, {});
    assert.equal(answer.status, 403);
    assert.equal(answer.headers["access-control-allow-origin"], undefined);
  }
  assert.equal(await stateOf("echo"), "serving");
  for (const url of [`${origin}/metrics`, `${origin}/readyz`]) {
    assert.equal((await ask(url, { host: "rebound.test" })).status, 403);
    assert.equal((await ask(url, { host: "proxy.test", ...bearer })).status, 200);
    assert.equal((await ask(url, { host: "localhost:1" })).status, 200);
  }
  for (
    const path of ["..%2Fadmin%2Ftoken.ts", "vendor/zod.js", "vendor/constructor.js", "no.js"]
  ) {
    assert.equal((await ask(`${origin}/assets/${path}`)).status, 404, path);
  }
});

Deno.test("the admin server has metrics that promtool accepts, with no message data", async () => {
  const { peer, project, origin, api } = await admin();
  await need("promtool");
  await times(3, () => peer.call("echo", "x"));
  await Promise.all([peer.call("dies"), peer.call("refuses", "from_data"), peer.send("flaky")]);
  await api("pause?name=echo", {});
  await times(2, () => peer.send("echo"));
  const expected = [
    'warren_calls_total{function="echo",outcome="ok"} 3',
    'warren_calls_total{function="flaky",outcome="failed"} 2',
    'warren_calls_total{function="refuses",outcome="refused"} 1',
    'warren_call_duration_seconds_bucket{function="echo",le="+Inf"} 3',
    'warren_retries_total{function="flaky"} 1',
    'warren_dead_letters_total{function="flaky"} 1',
    'warren_dead_queue_messages{function="flaky"} 1',
    'warren_queue_messages{function="echo"} 2',
    'warren_cold_starts_total{function="echo"} 1',
    'warren_worker_deaths_total{function="dies",cause="crashed"} 1',
    'warren_function_state{function="echo",state="paused"} 1',
    'warren_function_load_failed{function="broken"} 1',
    'warren_workers{function="a\\"bc"} 0',
    "warren_broker_connected 1",
    "warren_delayed_messages 0",
  ];
  let text = "";
  const missing = () => expected.filter((line) => !text.split("\n").includes(line));
  await until(missing, async () => {
    ({ text } = await ask(`${origin}/metrics`));
    return missing().length === 0;
  });
  assert.doesNotMatch(text, /from_data/);
  project.write("metrics.txt", text);
  await run("sh", ["-c", "promtool check metrics < metrics.txt"], { cwd: project.root });
  await api("resume?name=echo", {});
  await until("echo to take them", async () => await peer.depth("echo") === 0);
});

Deno.test("the admin server shows no password, and of variables only the names", async () => {
  const { host, peer, origin, api } = await admin();
  await peer.send("leaky", "", { messageId: "leak" });
  await host.logged({ function: "leaky", event: "dead_letter" });
  const paths = [
    "overview",
    "function?name=leaky",
    "log?name=leaky",
    "dead?name=leaky",
    "trace?id=leak",
  ];
  const texts = await Promise.all(paths.map(async (path) => (await api(path)).text));
  for (const text of texts) {
    assert.match(text, /app:\*\*\*@db/);
    assert.doesNotMatch(text, /hunter2|sk_secret_value/);
  }
  assert.match(texts[1], /STRIPE_KEY/);
  assert.doesNotMatch((await ask(`${origin}/readyz`)).text, /postgres/);
});

Deno.test("the admin server pages and searches dead letters, for several readers at once", async () => {
  const { peer, api } = await admin();
  await peer.channel.purgeQueue("echo.dead");
  await times(60, (n) => peer.send("echo.dead", `${n % 2 ? "Odd" : "even"} no. ${n}`));
  const [first, second, odd] = await Promise.all(
    ["", "&page=1", "&text=ODD NO"].map(async (query) =>
      (await api(`dead?name=echo${query}`)).json
    ),
  );
  assert.deepEqual([first.matching, second.matching, odd.matching], [60, 60, 30]);
  assert.equal(new Set([...first.letters, ...second.letters].map(({ id }) => id)).size, 60);
});

Deno.test("the admin server purges only what had been listed, and shows a compressed body", async () => {
  const { peer, api } = await admin();
  await peer.channel.purgeQueue("echo.dead");
  await times(60, (n) => peer.send("echo.dead", `${n}`));
  const { at, total } = (await api("dead?name=echo")).json;
  // Someone else takes two, which brings newer letters forward into their places.
  await times(2, () => peer.take("echo.dead"));
  const headers = { "warren-failed-at": new Date(at + 1).toISOString() };
  await peer.send("echo.dead", gzipSync("late"), { contentEncoding: "gzip", headers });
  assert.equal((await api("dead/purge?name=echo", {})).status, 400);
  assert.deepEqual((await api("dead/purge?name=echo", { listed: { at, total } })).json, {
    count: 58,
  });
  const { letters } = (await api("dead?name=echo")).json;
  assert.deepEqual(letters.map(({ preview }) => preview), ["late"]);
});

Deno.test("the admin server names the cause of a bad request", async () => {
  const { api } = await admin();
  const { status, json } = await api("try?name=echo", { kind: "call", body: 1 });
  assert.equal(status, 400);
  assert.match(json.error.message, /body must be a string/);
  assert.equal((await api("function?name=missing")).status, 404);
  assert.match((await api("dead?name=broken")).text, /has not loaded/);
  for (
    const path of [
      "trace",
      "log?level=loud",
      `log?text=${"x".repeat(1001)}`,
      "routing?message={",
      `routing?message={"exchange":"${"x".repeat(256)}","routingKey":""}`,
    ]
  ) {
    assert.equal((await api(path)).status, 400, path);
  }
});
