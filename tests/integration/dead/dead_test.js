import assert from "node:assert/strict";
import { Broker } from "../../../host/broker/connection/broker.ts";
import { listDead } from "../../../host/broker/dead/dead_queue.ts";
import { need, PYTHON, run } from "../../support/programs.js";
import { environment, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const picky = (config) => `
  import { PermanentError } from "warren";
  export const config = ${JSON.stringify(config)};
  export default ({ code, n }, { log }) => {
    log.info("ran", { n });
    if (code) throw new PermanentError("Not \\u001b[31m" + n, { code });
  };`;

const QUORUM = { arguments: { "x-queue-type": "quorum" } };
const numbers = (count) => Array.from({ length: count }, (_, n) => n);
const lines = ({ stdout }) => stdout.split("\n").filter(Boolean).map((line) => JSON.parse(line));

Deno.test("the dead command", async (t) => {
  await using it = await scene({
    "functions/picky.js": picky({ queue: "jobs", concurrency: 1 }),
    "functions/safe.js": picky({ queue: { type: "quorum" } }),
    "functions/everyone.js": picky({ broadcast: true }),
  });
  const { host, peer } = it;
  const dead = (...args) => it.warren("dead", ...args);
  const list = async (...args) => lines(await dead("list", "picky", "--json", ...args));
  const ns = (letters) => letters.map(({ body }) => JSON.parse(body).n);
  for (const [n, code] of ["red", "blue", "red", "blue"].entries()) {
    await peer.send("jobs", { n, code }, { headers: { big: { "!": "long", value: 2n ** 62n } } });
    const { time } = await host.logged({ event: "dead_letter" }, n + 1);
    await until("the next millisecond", () => Date.now() > Date.parse(time));
  }
  const all = await list();

  await t.step("lists by error, time and id, oldest first, and consumes nothing", async () => {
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

  await t.step("shows one with its headers and body", async () => {
    const { stdout } = await dead("show", "jobs", all[1].id);
    assert.match(stdout, /header big +4611686018427387904\n[^]*\{"n":1,"code":"blue"\}/);
    assert.equal((await dead("show", "picky", "nothing")).code, 1);
  });

  await t.step("refuses what would do more than was meant", async () => {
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

  await t.step("replays one with an edited body, and purges by filter", async () => {
    const replayed = await dead("replay", "picky", all[0].id, "--body", '{"n":9}', "--json");
    assert.deepEqual(lines(replayed), [{ replayed: 1 }]);
    assert.equal((await host.logged({ message: "ran", n: 9 })).attempt, 1);
    assert.match((await dead("purge", "picky", "--error", "blue")).stdout, /^2 dead letters/);
    assert.deepEqual(ns(await list()), [2]);
  });

  await t.step("finds dead letters in a queue as durable as their own", async () => {
    const queues = (await it.vhost.queues()).filter(({ name }) => /^(jobs|safe)\.dead/.test(name));
    assert.deepEqual(
      queues.map(({ name, type, durable }) => [name, type, durable]).sort(),
      [["jobs.dead", "classic", true], ["safe.dead", "quorum", true]],
    );
  });

  await t.step("replays a broadcast to the host it failed on, or else to all", async () => {
    await peer.send(["warren", "everyone"], { n: 20, code: "red" });
    await host.logged({ event: "dead_letter", function: "everyone" });
    const second = await it.startHost();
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

  await t.step("tells apart letters from elsewhere that differ only in a header", async () => {
    await peer.channel.assertQueue("foreign.dead", QUORUM);
    for (const headers of [{}, { tenant: "a" }, { tenant: "b" }]) {
      await peer.send("foreign.dead", "same", { headers });
    }
    const [{ id }] = lines(await dead("list", "foreign", "--json"));
    assert.match((await dead("purge", "foreign", id)).stdout, /^1 dead letter purged/);
  });

  await t.step("takes one of several identical letters for each mention of their id", async () => {
    await peer.channel.assertQueue("twins.dead");
    for (const _ of numbers(4)) await peer.send("twins.dead", "same");
    const [{ id }] = lines(await dead("list", "twins", "--json"));
    assert.deepEqual(lines(await dead("purge", "twins", id, "--json")), [{ purged: 1 }]);
    assert.deepEqual(lines(await dead("purge", "twins", id, "--id", id, "--json")), [{
      purged: 2,
    }]);
    assert.equal(await peer.depth("twins.dead"), 1);
  });

  await t.step("can list more often than a quorum queue's delivery limit", async () => {
    // One that Warren made, and two that someone else did.
    await peer.channel.assertQueue("theirs.dead", QUORUM);
    await peer.channel.assertQueue("strict.dead", {
      arguments: { ...QUORUM.arguments, "x-delivery-limit": 2 },
    });
    const broker = new Broker(it.vhost.url, "test");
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

  const fill = (count) =>
    Promise.all(numbers(count).map((n) => peer.send("safe.dead", `${n}`, { persistent: true })));

  await t.step("loses nothing when a replay is cut off", async () => {
    await dead("purge", "safe", "--all");
    await fill(6000);
    for (const signal of ["SIGKILL", "SIGINT"]) {
      const before = await peer.depth("safe");
      const child = new Deno.Command(Deno.execPath(), {
        args: [...WARREN, "dead", "replay", "safe", "--all"],
        ...{ cwd: it.project.root, env: environment({ AMQP_URL: it.vhost.url }), stdout: "null" },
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

  await t.step("draws a progress bar on a terminal when it takes a while", async () => {
    await need("pika");
    await Promise.all(numbers(20).map((n) => peer.send("jobs.dead", `${n}`)));
    await using slow = await proxy(it.vhost, { latency: 40 });
    const shown = await run(PYTHON, [
      ...["-c", "import pty, sys; pty.spawn(sys.argv[1:])", Deno.execPath(), ...WARREN],
      ...["dead", "replay", "picky", "--all"],
    ], { cwd: it.project.root, env: environment({ AMQP_URL: slow.url }), stdin: "null" });
    assert.match(shown, /█+ 21 of 21[^]*21 dead letters replayed/);
  });
});

Deno.test("a broadcast's retry that outlives its host becomes the function's dead letter", async () => {
  await using it = await scene({
    "functions/everyone.js":
      `export const config = { broadcast: true, retry: { delay: "10s", factor: 1 } };
      export default (_, { log }) => {
        if (!Deno.env.has("MENDED")) throw new Error("Not yet");
        log.info("ran");
      };`,
  });
  await it.peer.send(["warren", "everyone"], "news");
  await it.host.logged({ event: "retry" });
  await it.host.stop();
  it.project.write("functions/.env", "MENDED=1");
  const hosts = [await it.startHost(), await it.startHost()];
  await until("the dead letter", async () => await it.peer.depth("everyone.dead") === 1);
  assert.equal((await it.warren("dead", "replay", "everyone", "--all")).code, 0);
  for (const host of hosts) await host.logged({ message: "ran" });
});
