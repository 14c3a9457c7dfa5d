import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import amqp from "amqplib";
import { localBroker, speaksAmqp, which } from "../../../host/cli/local_broker/mod.ts";
import { brokerMajor, freePort, freshVhost, privateBroker } from "../../support/broker.js";
import { tempFolder } from "../../support/broker_folder.js";
import { listenersOf, processesIn } from "../../support/broker_processes.js";
import { testInstallation, wantedVersion } from "../../support/broker_version.js";
import { certificates } from "../../support/certificates.js";
import { cluster } from "../../support/cluster.js";
import { BY_PROC, BY_PS, LINUX_ONLY } from "../../support/processes.js";
import { proxy } from "../../support/proxy.js";
import { shared } from "../../support/shared.js";

const MODULE = import.meta.resolve("../../../host/cli/local_broker/mod.ts");

async function optionsIn(temp) {
  return {
    folder: join(await Deno.realPath(temp.path), "my project"),
    port: freePort(),
    distributionPort: freePort(),
    installation: await testInstallation(),
    say() {},
  };
}

// The end of a process that is not our child raises no event.
async function eventually(check) {
  const deadline = Date.now() + 30_000;
  while (!await check()) {
    assert.ok(Date.now() < deadline, `Never became true: ${check}`);
    await delay(25);
  }
}

async function open(url, socketOptions) {
  const connection = await amqp.connect(url, socketOptions);
  connection.on("error", () => {});
  const closed = new Promise((resolve) => connection.on("close", resolve));
  const channel = await connection.createConfirmChannel();
  return {
    connection,
    channel,
    closed,
    async store(queue, text, args) {
      await channel.assertQueue(queue, { arguments: args });
      channel.sendToQueue(queue, Buffer.from(text), { persistent: true });
      await channel.waitForConfirms();
    },
    async take(queue) {
      const message = await new Promise((resolve, reject) =>
        channel.consume(queue, resolve).catch(reject)
      );
      return message.content.toString();
    },
    [Symbol.asyncDispose]: () => connection.close().catch(() => {}),
  };
}

/** Runs code in a process that leads its own group, as a command in a terminal does. */
function starter(code, env) {
  const child = new Deno.Command(Deno.execPath(), {
    args: ["eval", code],
    env,
    detached: true,
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  const output = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
  return {
    pid: child.pid,
    next: async () => (await output.read()).value?.trim(),
    kill: () => child.kill("SIGKILL"),
    async [Symbol.asyncDispose]() {
      await child.stdin.close();
      await output.cancel();
      await child.status;
    },
  };
}

const UNTIL_STDIN_CLOSES = "await new Response(Deno.stdin.readable).text();";

const devBroker = shared(async (use) => {
  const temp = use(await tempFolder());
  const options = await optionsIn(temp);
  const first = use(starter(`
    import { localBroker } from ${JSON.stringify(MODULE)};
    Deno.addSignalListener("SIGINT", () => console.log("interrupted"));
    console.log((await localBroker({ ...${JSON.stringify(options)}, say() {} })).url);
    ${UNTIL_STDIN_CLOSES}
    Deno.exit();
  `));
  const url = await first.next();
  return { options, first, url };
});

Deno.test(
  "the dev broker listens on loopback only: AMQP, distribution and epmd",
  LINUX_ONLY,
  async () => {
    const { options } = await devBroker();
    const listeners = listenersOf(processesIn(options.folder));
    const ports = new Set(listeners.map(({ port }) => port));
    assert.ok(ports.has(options.port) && ports.has(options.distributionPort));
    assert.equal(ports.size, 3);
    assert.deepEqual(listeners.filter(({ isLoopback }) => !isLoopback), []);
  },
);

Deno.test("the dev broker is used, and not stopped, by a second caller", LINUX_ONLY, async () => {
  const { options, url } = await devBroker();
  const second = await localBroker(options);
  assert.equal(second.url, url);
  await second.stop();
  assert.ok(await speaksAmqp(options.port));
});

Deno.test("the dev broker does not get the terminal's Ctrl-C", LINUX_ONLY, async () => {
  const { first, options, url } = await devBroker();
  Deno.kill(-first.pid, "SIGINT");
  assert.equal(await first.next(), "interrupted");
  await using client = await open(url);
  await client.store("after Ctrl-C", "accepted");
  // The broker's helpers come and go.
  const groupOf = async (pid) =>
    Number(
      (await Deno.readTextFile(`/proc/${pid}/stat`).catch(() => "")).split(") ")[1]?.split(
        " ",
      )[2],
    );
  const groups = await Promise.all(processesIn(options.folder).map(groupOf));
  assert.ok(groups.some(Boolean) && !groups.includes(first.pid));
});

Deno.test(
  "the dev broker ends when its starter is killed, and starts again with its data",
  LINUX_ONLY,
  async () => {
    await using fixture = await devBroker.take();
    const { first, options, url } = fixture;
    await using before = await open(url);
    await before.store("kept", "still here");
    const old = processesIn(options.folder);
    first.kill();
    await before.closed;
    const log = join(options.folder, "rabbitmq.log");
    await eventually(() => readFileSync(log, "utf8").includes("with reason 'shutdown'"));

    // The old node is still closing its files at this point.
    const again = await localBroker(options);
    try {
      assert.deepEqual(processesIn(options.folder).filter((pid) => old.includes(pid)), []);
      await using client = await open(again.url);
      assert.equal(await client.take("kept"), "still here");
    } finally {
      await again.stop();
    }
    assert.equal(await speaksAmqp(options.port), false);
    await eventually(() => processesIn(options.folder).length === 0);
  },
);

Deno.test("an aborted start leaves no process", LINUX_ONLY, async () => {
  await using temp = await tempFolder();
  const options = await optionsIn(temp);
  const abort = new AbortController();
  const starting = localBroker({ ...options, signal: abort.signal });
  await eventually(() => existsSync(join(options.folder, "rabbitmq.log")));
  abort.abort();
  await assert.rejects(starting, { name: "AbortError" });
  await eventually(() => processesIn(options.folder).length === 0);
});

Deno.test("a port that another program holds is named", async () => {
  await using temp = await tempFolder();
  const options = await optionsIn(temp);
  await using _web = Deno.serve(
    { hostname: "127.0.0.1", port: options.port, onListen() {} },
    () => new Response(),
  );
  await assert.rejects(localBroker(options), new RegExp(`port ${options.port} is taken`));
});

Deno.test("a broker that cannot boot says why", async () => {
  await assert.rejects(privateBroker({ config: ["no_such_setting = 1"] }), /no_such_setting/);
});

Deno.test("without root or a terminal, the installer prints one command", {
  ignore: !which("apt-get"),
}, async () => {
  await using child = starter(`
    import { ensureInstalled } from ${JSON.stringify(MODULE)};
    if (Deno.uid() === 0) process.setuid(65534);
    const program = { name: "Absent", isInstalled: () => false, packages: { "apt-get": "sed" } };
    await ensureInstalled(program, console.log).catch((error) => console.log(error.message));
  `);
  assert.match(
    await child.next(),
    /^Absent is not installed\. Run this, then try again:\n {2}sudo sh -c '.*install .* sed'$/,
  );
});

Deno.test("a killed test process takes its broker and folder with it", LINUX_ONLY, async () => {
  await testInstallation();
  await using temp = await tempFolder();
  await using child = starter(
    `
    import { sharedBroker } from ${
      JSON.stringify(import.meta.resolve("../../support/broker_shared.js"))
    };
    console.log(JSON.stringify(await sharedBroker()));
    ${UNTIL_STDIN_CLOSES}
  `,
    { TMPDIR: temp.path },
  );
  const { port, managementPort } = JSON.parse(await child.next());
  const listeners = listenersOf(processesIn(temp.path));
  assert.deepEqual(listeners.filter(({ isLoopback }) => !isLoopback), []);
  assert.equal(listeners.filter((one) => [port, managementPort].includes(one.port)).length, 2);

  child.kill();
  await eventually(() => processesIn(temp.path).length === 0);
  await eventually(() => [...Deno.readDirSync(temp.path)].length === 0);
});

Deno.test("vhosts share one broker of the wanted version, and nothing else", async () => {
  await using one = await freshVhost();
  await using other = await freshVhost();
  await using client = await open(one.url);
  await client.store("jobs", "job");

  assert.equal(one.port, other.port);
  const { version } = client.connection.connection.serverProperties;
  assert.equal(await brokerMajor(), parseInt(version));
  if (wantedVersion === "4") assert.match(version, /^4\./);
  assert.deepEqual((await one.queues()).map(({ name, messages }) => [name, messages]), [[
    "jobs",
    1,
  ]]);
  assert.deepEqual(await other.queues(), []);

  await using reader = await open((await one.addUser({ configure: "" })).url);
  reader.channel.on("error", () => {});
  await assert.rejects(reader.channel.assertQueue("forbidden"), { code: 403 });
  await one.closeConnections();
  assert.equal((await client.closed).code, 320);
});

Deno.test("the proxy freezes one direction, cuts and refuses", async () => {
  await using vhost = await freshVhost();
  await using network = await proxy(vhost);
  await using client = await open(network.url);
  await client.channel.assertQueue("jobs");

  network.freeze("toClient");
  let confirmed = false;
  const confirm = new Promise((resolve) =>
    client.channel.sendToQueue("jobs", Buffer.alloc(4 << 20), {}, resolve)
  ).then((error) => confirmed = !error);
  await eventually(async () => (await vhost.queues())[0].messages === 1);
  assert.equal(confirmed, false);
  network.thaw();
  assert.equal(await confirm, true);

  network.refuse();
  network.cut();
  assert.ok(await client.closed instanceof Error);
  await assert.rejects(open(network.url));
  network.accept();
  await using again = await open(network.url);
  assert.equal((await again.take("jobs")).length, 4 << 20);
});

Deno.test("a private broker serves TLS, raises an alarm and survives SIGKILL", async () => {
  await using pki = await certificates();
  const port = freePort();
  await using broker = await privateBroker({ config: pki.brokerConfig(port) });
  const url = `amqps://localhost:${port}`;
  const [ca, cert, key] = [pki.ca, pki.client.cert, pki.client.key].map((f) => readFileSync(f));

  await using client = await open(url, { ca, cert, key });
  await assert.rejects(open(url, { ca }));
  await assert.rejects(open(url, { cert, key }));

  const blocked = once(client.connection, "blocked");
  await broker.alarm(true);
  const stored = client.store("jobs", "job");
  assert.match((await blocked)[0], /memory/);
  await broker.alarm(false);
  await stored;

  // Mnesia may keep the record that commits a declaration in a cache after the broker has answered,
  // and a node that is killed then comes back without the queue.
  await broker.ctl("eval", "mnesia:sync_log().");
  await broker.kill();
  await client.closed;
  await broker.start();
  await using after = await open(broker.url);
  assert.equal(await after.take("jobs"), "job");
});

Deno.test("a cluster keeps a quorum queue's message when a node is killed", async () => {
  await using three = await cluster();
  const [first, second, third] = three.nodes;
  await using writer = await open(first.url);
  await writer.store("jobs", "job", { "x-queue-type": "quorum" });

  await first.kill();
  await using reader = await open(third.url);
  assert.equal(await reader.take("jobs"), "job");

  await first.start();
  const status = JSON.parse(await second.ctl("cluster_status", "--formatter", "json"));
  assert.deepEqual(status.running_nodes.sort(), three.nodes.map(({ name }) => name).sort());
});

Deno.test("ps, which tests read on macOS, tells what /proc does", {
  ignore: LINUX_ONLY.ignore || !which("ps"),
}, async () => {
  // The shell becomes a parent that never collects its child.
  const args = ["-c", "sleep 600 & exec sleep 600"];
  await using parent = new Deno.Command("/bin/sh", { args }).spawn();
  const { pid } = parent;
  await eventually(() => BY_PROC.commandOf(pid) === "sleep 600");
  const [zombie] = BY_PROC.childrenOf(pid);
  Deno.kill(zombie, "SIGKILL");
  await eventually(() => !BY_PROC.isAlive(zombie));
  for (const { childrenOf, commandOf, isAlive } of [BY_PROC, BY_PS]) {
    assert.deepEqual([childrenOf(pid), commandOf(pid)], [[zombie], "sleep 600"]);
    assert.deepEqual([pid, zombie, 2 ** 22].map(isAlive), [true, false, false]);
  }
});
