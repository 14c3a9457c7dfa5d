import assert from "node:assert/strict";
import { Broker } from "../../../host/broker/connection/broker.ts";
import { listDead } from "../../../host/broker/dead/dead_queue.ts";
import { need, PYTHON, run } from "../../support/programs.js";
import { environment, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const picky = (config) => `
  import { PermanentError } from "warren";
  export const config = ${JSON.stringify(config)};
  export default ({ code, n }, { log }) => {
    log.info("ran", { n });
    if (code) throw new PermanentError("Not \\u001b[31m" + n, { code });
  };`;

const FILES = {
  "functions/picky.js": picky({ queue: "jobs", concurrency: 1 }),
  "functions/safe.js": picky({ queue: { type: "quorum" } }),
  "functions/everyone.js": picky({ broadcast: true }),
};

const QUORUM = { arguments: { "x-queue-type": "quorum" } };
const numbers = (count) => Array.from({ length: count }, (_, n) => n);
const lines = ({ stdout }) => stdout.split("\n").filter(Boolean).map((line) => JSON.parse(line));

const fourLetterScene = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const { host, peer } = fixture;
  const dead = (...args) => fixture.warren("dead", ...args);
  const list = async (...args) => lines(await dead("list", "picky", "--json", ...args));
  const ns = (letters) => letters.map(({ body }) => JSON.parse(body).n);
  for (const [n, code] of ["red", "blue", "red", "blue"].entries()) {
    await peer.send("jobs", { n, code }, { headers: { big: { "!": "long", value: 2n ** 62n } } });
    const { time } = await host.logged({ event: "dead_letter" }, n + 1);
    await until("the next millisecond", () => Date.now() > Date.parse(time));
  }
  const all = await list();
  return { ...fixture, dead, list, ns, all };
});

Deno.test("the dead command lists by error, time and id, oldest first, and consumes nothing", async () => {
  const { all, dead, list, ns, peer } = await fourLetterScene();
  assert.deepEqual(ns(all), [0, 1, 2, 3]);
  assert.deepEqual(ns(await list("--error", "blue")), [1, 3]);
  const between = ["--since", all[1].failedAt, "--until", all[2].failedAt];
  assert.deepEqual(ns(await list(...between)), [1, 2]);
  assert.deepEqual(ns(await list("--since", "1h", "--id", all[3].id, all[0].id)), [0, 3]);
  const days = ["--since", all[0].failedAt.slice(0, 10), "--until", all[3].failedAt.slice(0, 10)];
  assert.deepEqual(ns(await list(...days)), [0, 1, 2, 3]);
  const { stdout } = await dead("list", "picky");
  assert.match(stdout, new RegExp(`${all[0].id} .* 1 +red +Not `));
  assert.ok(!stdout.includes("\x1b"));
  assert.equal(await peer.depth("jobs.dead"), 4);
});

Deno.test("the dead command shows one with its headers and body", async () => {
  const { all, dead } = await fourLetterScene();
  const { stdout } = await dead("show", "jobs", all[1].id);
  assert.match(stdout, /header big +4611686018427387904\n[^]*\{"n":1,"code":"blue"\}/);
  assert.equal((await dead("show", "picky", "nothing")).code, 1);
});

Deno.test("the dead command refuses what would do more than was meant", async () => {
  const { dead, peer } = await fourLetterScene();
  const cases = [
    [["purge", "picky"], /needs either --all or a filter/],
    [["replay", "picky", "--all", "--body", "{}"], /--body goes with replay and one ID/],
    [["purge", "picky", "--since", "yesterday"], /--since must be like/],
    [["purge", "picky", "--until", "6M"], /--until must be like 5m \(minutes ago\)/],
    [["purge", "picky", "--until", "2999-02-30"], /--until must be like/],
    [["purge", "picky", "--error", "red", "--error", "blue"], /--error is given twice/],
    [["list", "nobody"], /no queue "nobody.dead"/],
  ];
  await Promise.all(cases.map(async ([args, complaint]) => {
    const { code, stderr } = await dead(...args);
    assert.notEqual(code, 0);
    assert.match(stderr, complaint);
  }));
  assert.equal(await peer.depth("jobs.dead"), 4);
});

Deno.test("the dead command finds dead letters in a queue as durable as their own", async () => {
  const { vhost } = await fourLetterScene();
  const queues = (await vhost.queues()).filter(({ name }) => /^(jobs|safe)\.dead/.test(name));
  assert.deepEqual(
    queues.map(({ name, type, durable }) => [name, type, durable]).sort(),
    [["jobs.dead", "classic", true], ["safe.dead", "quorum", true]],
  );
});

Deno.test("the dead command replays one with an edited body, and purges by filter", async () => {
  await using fixture = await fourLetterScene.take();
  const { all, dead, host, list, ns } = fixture;
  const replayed = await dead("replay", "picky", all[0].id, "--body", '{"n":9}', "--json");
  assert.deepEqual(lines(replayed), [{ replayed: 1 }]);
  assert.equal((await host.logged({ message: "ran", n: 9 })).attempt, 1);
  assert.match((await dead("purge", "picky", "--error", "blue")).stdout, /^2 dead letters/);
  assert.deepEqual(ns(await list()), [2]);
});

Deno.test("the dead command replays a broadcast to the host it failed on, or else to all", async () => {
  await using fixture = await scene(FILES);
  const { host, peer } = fixture;
  const dead = (...args) => fixture.warren("dead", ...args);
  await peer.send(["warren", "everyone"], { n: 20, code: "red" });
  await host.logged({ event: "dead_letter", function: "everyone" });
  const second = await fixture.startHost();
  await dead("replay", "everyone", "--all");
  await host.logged({ event: "dead_letter", function: "everyone" }, 2);
  await peer.send(["warren", "everyone"], { n: 21 });
  await second.logged({ message: "ran", n: 21 });
  assert.deepEqual(second.find({ n: 20 }), []);
  await host.stop();
  await dead("replay", "everyone", "--all");
  await second.logged({ message: "ran", n: 20 });
  await second.stop();
});

const stoppedScene = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const { peer } = fixture;
  await fixture.host.stop();
  const dead = (...args) => fixture.warren("dead", ...args);
  const fill = (count) =>
    Promise.all(numbers(count).map((n) => peer.send("safe.dead", `${n}`, { persistent: true })));
  return { ...fixture, dead, fill };
});

Deno.test("the dead command tells apart letters from elsewhere that differ only in a header", async () => {
  const { dead, peer } = await stoppedScene();
  await peer.channel.assertQueue("foreign.dead", QUORUM);
  for (const headers of [{}, { tenant: "a" }, { tenant: "b" }]) {
    await peer.send("foreign.dead", "same", { headers });
  }
  const [{ id }] = lines(await dead("list", "foreign", "--json"));
  assert.match((await dead("purge", "foreign", id)).stdout, /^1 dead letter purged/);
});

Deno.test("the dead command takes one of several identical letters for each mention of their id", async () => {
  const { dead, peer } = await stoppedScene();
  await peer.channel.assertQueue("twins.dead");
  for (const _ of numbers(4)) await peer.send("twins.dead", "same");
  const [{ id }] = lines(await dead("list", "twins", "--json"));
  assert.deepEqual(lines(await dead("purge", "twins", id, "--json")), [{ purged: 1 }]);
  assert.deepEqual(lines(await dead("purge", "twins", id, "--id", id, "--json")), [{
    purged: 2,
  }]);
  assert.equal(await peer.depth("twins.dead"), 1);
});

Deno.test("the dead command can list more often than a quorum queue's delivery limit", async () => {
  const { peer, vhost } = await stoppedScene();
  await peer.channel.purgeQueue("safe.dead");
  // One that Warren made, and two that someone else did.
  await peer.channel.assertQueue("theirs.dead", QUORUM);
  await peer.channel.assertQueue("strict.dead", {
    arguments: { ...QUORUM.arguments, "x-delivery-limit": 2 },
  });
  const broker = new Broker(vhost.url, "test");
  await broker.open(false);
  await using _ = { [Symbol.asyncDispose]: () => broker.close() };
  await Promise.all(["safe", "theirs", "strict"].map(async (queue) => {
    for (const n of numbers(3)) await peer.send(`${queue}.dead`, `${n}`, { persistent: true });
    for (const look of numbers(22)) {
      const letters = await Array.fromAsync(listDead(broker.current, { queue }, {}));
      const bodies = letters.map(({ message }) => new TextDecoder().decode(message.body));
      assert.deepEqual(bodies, ["0", "1", "2"], `${queue}, look ${look}`);
    }
  }));
});

Deno.test("the dead command loses nothing when a replay is cut off", async () => {
  const { dead, fill, peer, project, vhost } = await stoppedScene();
  await dead("purge", "safe", "--all");
  await fill(6000);
  for (const signal of ["SIGKILL", "SIGINT"]) {
    const before = await peer.depth("safe");
    const child = new Deno.Command(Deno.execPath(), {
      args: [...WARREN, "dead", "replay", "safe", "--all"],
      ...{ cwd: project.root, env: environment({ AMQP_URL: vhost.url }), stdout: "null" },
    }).spawn();
    let ended = false;
    child.status.then(() => ended = true);
    await until("a first replay", async () => ended || await peer.depth("safe") > before);
    if (!ended) child.kill(signal);
    await child.status;
  }
  const left = new Set(numbers(6000));
  const { channel } = peer;
  for (const queue of ["safe", "safe.dead"]) {
    await channel.consume(queue, (message) => {
      left.delete(Number(message.content));
      channel.ack(message);
    }, { consumerTag: queue });
  }
  await until(() => `${left.size} more`, () => left.size === 0);
  for (const queue of ["safe", "safe.dead"]) await channel.cancel(queue);
});

Deno.test("the dead command draws a progress bar on a terminal when it takes a while", async () => {
  const { peer, project, vhost } = await stoppedScene();
  await need("pika");
  await Promise.all(numbers(21).map((n) => peer.send("jobs.dead", `${n}`)));
  await using slow = await proxy(vhost, { latency: 40 });
  const shown = await run(PYTHON, [
    ...["-c", "import pty, sys; pty.spawn(sys.argv[1:])", Deno.execPath(), ...WARREN],
    ...["dead", "replay", "picky", "--all"],
  ], { cwd: project.root, env: environment({ AMQP_URL: slow.url }), stdin: "null" });
  assert.match(shown, /█+ 21 of 21[^]*21 dead letters replayed/);
});

Deno.test("a broadcast's retry that outlives its host becomes the function's dead letter", async () => {
  await using fixture = await scene({
    "functions/everyone.js":
      `export const config = { broadcast: true, retry: { delay: "10s", factor: 1 } };
      export default (_, { log }) => {
        if (!Deno.env.has("MENDED")) throw new Error("Not yet");
        log.info("ran");
      };`,
  });
  await fixture.peer.send(["warren", "everyone"], "news");
  await fixture.host.logged({ event: "retry" });
  await fixture.host.stop();
  fixture.project.write("functions/.env", "MENDED=1");
  const hosts = [await fixture.startHost(), await fixture.startHost()];
  await until("the dead letter", async () => await fixture.peer.depth("everyone.dead") === 1);
  assert.equal((await fixture.warren("dead", "replay", "everyone", "--all")).code, 0);
  for (const host of hosts) await host.logged({ message: "ran" });
});
