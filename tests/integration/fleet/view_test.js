import assert from "node:assert/strict";
import { z } from "zod";
import manifest from "../../../deno.json" with { type: "json" };
import { freshVhost } from "../../support/broker.js";
import { observer, statusOf, succeed } from "../../support/fleet.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const THROWS = "() => { throw new Error('no'); }";
const FILES = {
  "functions/_word.js": "export const word = 'one';",
  "functions/echo.js": "import { word } from './_word.js'; export default () => word;",
  "functions/later.js": source(THROWS, { retry: { delay: "10m", maxDelay: "1h" } }),
  "functions/never.js": source(THROWS, { retry: { attempts: 1 } }),
};

/** Two hosts, each with its own copy of the project in another folder. */
const twoHosts = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const copy = use(await project(FILES));
  const other = use(await startHost(copy, fixture.vhost.url));
  const { fleet } = use(await observer(fixture.vhost.url));
  await until("both hosts to be heard", () => fleet.hosts().length === 3);
  return { ...fixture, copy, other, fleet };
});

Deno.test("status shows every host and function, and what waits where", async () => {
  const { project, vhost, peer, fleet } = await twoHosts();
  await times(40, () => peer.send("later"));
  await times(3, () => peer.send("never"));
  await until("the retries to be counted", async () => await fleet.delayed() === 40);
  await until("the dead letters", async () => await peer.depth("never.dead") === 3);

  const { hosts, gone, functions, delayed } = await statusOf(project, vhost.url);
  assert.deepEqual(hosts.map(({ name }) => name), fleet.hosts().map(({ name }) => name).sort());
  assert.ok(hosts.every(({ version, uptime }) => version === manifest.version && uptime > 0));
  assert.deepEqual([gone, delayed], [[], 40]);
  assert.deepEqual(functions.map((it) => [it.name, it.state, it.waiting, it.dead, it.mixedCode]), [
    ["echo", "serving", 0, 0, false],
    ["later", "serving", 0, 0, false],
    ["never", "serving", 0, 3, false],
  ]);
  const text = await succeed(project, vhost.url, "status");
  assert.match(text, /^never +serving on 2 +0 +3$/m);
  assert.match(text, /^Waiting for a retry or a delay: 40$/m);
});

Deno.test("hosts that run different code for a function are pointed out", async () => {
  const { project, vhost, copy, other, fleet } = await twoHosts();
  const mixed = async () => (await fleet.functions()).filter((it) => it.mixedCode);
  copy.write("functions/_word.js", "export const word = 'two';");
  await other.logged({ event: "reloaded" });
  assert.deepEqual((await mixed()).map(({ name }) => name), ["echo"]);
  assert.match(await succeed(project, vhost.url, "status"), /^echo runs different code: /m);
  copy.write("functions/_word.js", FILES["functions/_word.js"]);
  await until("the code to agree", async () => (await mixed()).length === 0);
});

Deno.test("a question gets an answer or an error from each host", async () => {
  const { vhost, fleet } = await twoHosts();
  await using second = await observer(vhost.url, "second");
  await until("the second to be heard", () => fleet.hosts().length === 4);
  const answerTo = async (handler, schema = z.string()) => {
    second.fleet.answer("test", handler);
    const answers = await fleet.ask("test", 21, schema, 1000);
    assert.equal(answers.filter(({ error }) => /does not know the question/.test(error)).length, 3);
    const { value, error } = answers.find(({ host }) => host === "second");
    return value ?? error;
  };
  assert.equal(await answerTo((n) => n * 2, z.number()), 42);
  assert.equal(await answerTo(() => "at pg://app:hunter2@db"), "at pg://app:***@db");
  assert.match(await answerTo(() => 42), /unknown form/);
  assert.match(await answerTo(() => "x".repeat(3e6)), /bytes, and 2097152 fit/);
  assert.match(await answerTo(() => new Promise(() => {})), /did not answer/);
});

Deno.test("what is not a host's message is ignored, and reaches no other queue", async () => {
  const { peer, fleet } = await twoHosts();
  const from = { replyTo: "warren.host.000000000000" };
  const bodies = ["", "{", "null", "[".repeat(1e5), { kind: "heartbeat", name: "x" }, {
    kind: "y",
  }];
  for (const body of bodies) await peer.send(["warren.fleet", ""], body, from);
  await peer.send(
    ["warren.fleet", ""],
    { kind: "question", id: 1, topic: "pause", input: 1 },
    from,
  );
  await peer.send(["warren.fleet", ""], { kind: "question", id: 1, topic: "report" }, {
    replyTo: peer.replyQueue,
  });
  assert.equal((await fleet.functions())[0].hosts.length, 2);
  assert.equal((await peer.call("echo")).text, "one");
  assert.deepEqual([fleet.hosts().length, peer.replies.length], [3, 1]);
});

Deno.test("a host that dies is gone within 15 s, and one that stops is not listed", async () => {
  await using fixture = await twoHosts.take();
  const { fleet, project, vhost } = fixture;
  await fixture.other.kill();
  const killed = performance.now();
  const during = await statusOf(project, vhost.url);
  assert.deepEqual([during.hosts.length, during.gone.length], [2, 1]);
  await fixture.host.stop();
  const dead = await until("it to be gone", () => fleet.hosts().find(({ gone }) => gone));
  assert.ok(performance.now() - killed < 15_000);
  assert.deepEqual(fleet.hosts().map(({ name }) => name), ["observer", during.gone[0].name]);
  assert.equal(dead.name, during.gone[0].name);
});

Deno.test("projects that share a vhost see and pause their own functions", async () => {
  await using cleanup = new AsyncDisposableStack();
  const vhost = cleanup.use(await freshVhost());
  const client = cleanup.use(await peer(vhost.url));
  const start = async (queue, names) => {
    const { url } = await vhost.addUser({
      configure: `^(${names})`,
      write: `^(amq\\.default$|${names})`,
      read: `^(${names})`,
    });
    const files = cleanup.use(await project({ "functions/mail.js": source("() => 1", { queue }) }));
    return { url, files, host: cleanup.use(await startHost(files, url)) };
  };
  const [shop, blog, strict] = await Promise.all([
    start("shop.mail", "warren(\\.|$)|shop\\."),
    start("blog.mail", "warren(\\.|$)|blog\\."),
    start("strict.mail", "warren\\.(due|delay)|strict\\."),
  ]);

  await succeed(shop.files, shop.url, "pause", "mail");
  const seen = async ({ files }, url) => {
    const { hosts, functions } = await statusOf(files, url);
    return [hosts.length, ...functions.map(({ state }) => state)];
  };
  assert.deepEqual(await seen(shop, shop.url), [1, "paused"]);
  assert.deepEqual(await seen(blog, blog.url), [1, "serving"]);
  // With an operator's login, the project's files tell which hosts are meant.
  assert.deepEqual(await seen(shop, vhost.url), [1, "paused"]);
  assert.deepEqual([shop, blog].flatMap(({ host }) => host.find({ level: "warn" })), []);

  assert.equal((await client.call("strict.mail")).text, "1");
  const warnings = strict.host.find({ level: /warn|error/ });
  assert.deepEqual(warnings.map(({ event }) => event), ["fleet_unavailable"]);
  assert.match(warnings[0].message, /ACCESS_REFUSED.*warren\.fleet/);
});
