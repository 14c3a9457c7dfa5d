// What a host writes, and how it stops.

import assert from "node:assert/strict";
import { childrenOf, isAlive } from "../../support/host.js";
import { need, PYTHON, run } from "../../support/programs.js";
import { environment, WARREN } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const HOSTILE = "{cause} {{x}} \x1b[2J\x07\r\n12:00:00 error forged";

const FUNCTIONS = {
  "functions/hello.ts": `export default (name: string) => "Hello, " + name;`,
  "functions/says.ts": `interface Erased {
      line: 2;
    }
    export default (text: string, { log }) => {
      console.log(text);
      console.error("%d items", 2, { a: 1 });
      log.info("own", { order: 7, level: "x", function: "other", url: "pg://u:hunter2@db", n: { a: [1] } });
      throw new Error(text);
    };`,
  "functions/slow.ts": `export const config = { concurrency: 1 };
    export default (_, { call }) => call("gate");`,
};

/** Runs a command on a real terminal. What is written to its stdin is typed there. */
async function onTerminal(fixture, args) {
  await need("pika");
  const script =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  const child = new Deno.Command(PYTHON, {
    args: ["-c", script, Deno.execPath(), ...args],
    ...{
      cwd: fixture.project.root,
      clearEnv: true,
      env: environment({ AMQP_URL: fixture.vhost.url }),
    },
    ...{ stdin: "piped", stdout: "piped" },
  }).spawn();
  let screen = "";
  const shown = child.stdout.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (screen += text) }));
  const keys = child.stdin.getWriter();
  const text = () => screen.replaceAll("\r\n", "\n");
  const exited = shown.then(() => child.status);
  return {
    ...{ pid: child.pid, exited, text },
    shows: (pattern) => until(() => `${pattern} in:\n${screen}`, () => pattern.exec(text())),
    interrupt: () => keys.write(Uint8Array.of(3)),
    async [Symbol.asyncDispose]() {
      if (isAlive(child.pid)) {
        for (const pid of descendantsOf(child.pid).filter(isAlive)) Deno.kill(pid, "SIGKILL");
      }
      await Promise.allSettled([keys.close(), exited]);
    },
  };
}

function descendantsOf(pid) {
  return childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);
}

/** Puts one call of `slow` in hand and another behind it. `finish` lets the first one end. */
async function busy({ peer }) {
  await peer.channel.assertQueue("gate");
  await peer.send("slow", "", { replyTo: peer.replyQueue, correlationId: "held" });
  const { properties: { replyTo, correlationId } } = await peer.take("gate");
  await peer.send("slow");
  return async function finish() {
    await peer.send(replyTo, "done", { correlationId });
    const isIt = ({ properties }) => properties.correlationId === "held";
    assert.equal((await until("the reply", () => peer.replies.find(isIt))).text, "done");
  };
}

const allEnd = (pids) => until("every process to end", () => !pids.some(isAlive));

const plainScene = shared(async (use) => use(await scene(FUNCTIONS)));

Deno.test("a host without a terminal logs JSON, with a function's output under its name", async () => {
  const { host, peer } = await plainScene();
  await peer.call("says", HOSTILE, { correlationId: "c" });
  const said = { function: "says", correlationId: "c" };
  await host.logged({ ...said, level: "info", message: HOSTILE });
  await host.logged({ ...said, level: "error", message: "2 items { a: 1 }" });
  await host.logged({ ...said, level: "info", message: "own", order: 7, url: "pg://u:***@db" });
  const { message, stack } = await host.logged({ ...said, event: "error_reply" });
  assert.ok(message.endsWith(HOSTILE));
  assert.match(stack, /\n +at .*functions\/says.ts:8:13\)?$/);
  assert.deepEqual(host.records.filter(({ time, level }) => !time || !level), []);
});

Deno.test("a host without a terminal serves on after SIGHUP, as nohup asks", async () => {
  const { host, peer } = await plainScene();
  host.signal("SIGHUP");
  assert.equal((await peer.call("hello", "you")).text, "Hello, you");
  assert.deepEqual(host.find({ event: "stopping" }), []);
});

Deno.test("a host without a terminal finishes what it has in hand at SIGTERM, and leaves no process", async () => {
  await using fixture = await plainScene.take();
  const { host } = fixture;
  const finish = await busy(fixture);
  const processes = descendantsOf(host.pid);
  assert.ok(processes.length >= 2);
  host.stop();
  await host.logged({ event: "stopping" });
  await finish();
  assert.equal((await host.exited).code, 0);
  await allEnd(processes);
  assert.equal(await fixture.peer.depth("slow"), 1);
});

/** Starts a host, and leaves it with a call of `slow` in hand. */
async function hostInMidCall({ peer, startHost }, options) {
  await peer.channel.assertQueue("gate");
  const host = await startHost(options);
  await peer.send("slow");
  await peer.take("gate");
  return host;
}

Deno.test("a host gives back what outlasts the shutdown timeout, and exits with 1", async () => {
  await using fixture = await scene(FUNCTIONS, { start: false });
  const host = await hostInMidCall(fixture, { args: ["--shutdown-timeout", "50ms"] });
  assert.equal((await host.stop()).code, 1);
  await until("the message to be back", async () => await fixture.peer.depth("slow") === 1);
});

Deno.test("a host takes its workers with it when it is killed", async () => {
  await using fixture = await scene(FUNCTIONS, { start: false });
  const host = await hostInMidCall(fixture);
  const processes = descendantsOf(host.pid);
  assert.ok(processes.length > 0);
  await host.kill();
  await allEnd(processes);
});

const startOnTerminal = shared(async (use) => {
  const fixture = use(await scene(FUNCTIONS, { start: false }));
  const terminal = use(await onTerminal(fixture, [...WARREN, "start"]));
  await terminal.shows(/^\d\d:\d\d:\d\d info +Ready: 3 of 3/m);
  return { ...fixture, terminal };
});

Deno.test("start on a terminal logs text, in which a user's text stays text", async () => {
  const { peer, terminal } = await startOnTerminal();
  await peer.call("says", HOSTILE);
  await terminal.shows(/ info +\[says\] \{cause\} \{\{x\}\} \\u\{1b\}\[2J\\u\{7\}\n +12:00:00/);
  await terminal.shows(/ \[says\] own order=7 url=pg:\/\/u:\*\*\*@db n=\{"a":\[1\]\}$/m);
  await terminal.shows(
    / error \[says\] A request failed.* id=\w+\n.*forged\n +at .*says.ts:8:13/,
  );
  assert.doesNotMatch(terminal.text(), /(?!\n)\p{Cc}|^12:00:00 error forged/mu);
});

Deno.test("start on a terminal ends at once at a second Ctrl-C", async () => {
  await using fixture = await startOnTerminal.take();
  const { terminal } = fixture;
  await busy(fixture);
  const processes = descendantsOf(terminal.pid);
  await until("the host to end", () => terminal.interrupt().then(() => false, () => true));
  assert.equal((await terminal.exited).code, 130);
  await allEnd(processes);
});

const devOnTerminal = shared(async (use) => {
  const warren = `deno ${WARREN.map((word) => JSON.stringify(word)).join(" ")}`;
  const files = Object.entries(FUNCTIONS).map(([path, text]) => [`my ${path}`, text]);
  const fixture = use(
    await scene({
      ...Object.fromEntries(files),
      "deno.json": { tasks: { warren, dev: `${warren} dev` } },
    }, { start: false }),
  );
  const terminal = use(await onTerminal(fixture, ["task", "dev", "--functions", "my functions"]));
  await terminal.shows(/^Try, /m);
  return { ...fixture, terminal };
});

Deno.test("deno task dev prints each binding, and a call that works", async () => {
  const { project, terminal, vhost } = await devOnTerminal();
  const [, line] = await terminal.shows(/^Try, .*AMQP_URL:\n\n +(deno task warren .+)\n/m);
  assert.match(terminal.text(), /\[slow\] Serving queue slow$/m);
  const shell = `deno() { "$0" "$@"; }; ${line}`;
  const env = environment({ AMQP_URL: vhost.url });
  const options = { cwd: project.root, clearEnv: true, env };
  assert.equal(await run("sh", ["-c", shell, Deno.execPath()], options), "Hello, world\n");
});

Deno.test("deno task dev drains at Ctrl-C, which the whole process group gets", async () => {
  await using fixture = await devOnTerminal.take();
  const { terminal } = fixture;
  const finish = await busy(fixture);
  const processes = descendantsOf(terminal.pid);
  await terminal.interrupt();
  await terminal.shows(/Stopping/);
  await finish();
  assert.equal((await terminal.exited).code, 0);
  await allEnd(processes);
  assert.doesNotMatch(terminal.text(), /^\S+ (warn|error) /m);
  assert.equal(await fixture.peer.depth("slow"), 1);
});
