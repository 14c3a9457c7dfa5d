// What a host writes, and how it stops.

import assert from "node:assert/strict";
import { childrenOf, isAlive } from "../../support/host.js";
import { need, PYTHON, run } from "../../support/programs.js";
import { environment, WARREN } from "../../support/project.js";
import { scene } from "../../support/scene.js";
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
async function onTerminal(it, args) {
  await need("pika");
  const script =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  const child = new Deno.Command(PYTHON, {
    args: ["-c", script, Deno.execPath(), ...args],
    ...{ cwd: it.project.root, clearEnv: true, env: environment({ AMQP_URL: it.vhost.url }) },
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

Deno.test("a host without a terminal", async (t) => {
  await using it = await scene(FUNCTIONS);
  const { host } = it;

  await t.step("logs JSON, with a function's output under its name", async () => {
    await it.peer.call("says", HOSTILE, { correlationId: "c" });
    const said = { function: "says", correlationId: "c" };
    await host.logged({ ...said, level: "info", message: HOSTILE });
    await host.logged({ ...said, level: "error", message: "2 items { a: 1 }" });
    await host.logged({ ...said, level: "info", message: "own", order: 7, url: "pg://u:***@db" });
    const { message, stack } = await host.logged({ ...said, event: "error_reply" });
    assert.ok(message.endsWith(HOSTILE));
    assert.match(stack, /\n +at .*functions\/says.ts:8:13\)?$/);
    assert.deepEqual(host.records.filter(({ time, level }) => !time || !level), []);
  });

  await t.step("serves on after SIGHUP, as nohup asks", async () => {
    host.signal("SIGHUP");
    assert.equal((await it.peer.call("hello", "you")).text, "Hello, you");
    assert.deepEqual(host.find({ event: "stopping" }), []);
  });

  await t.step("finishes what it has in hand at SIGTERM, and leaves no process", async () => {
    const finish = await busy(it);
    const processes = descendantsOf(host.pid);
    assert.ok(processes.length >= 2);
    host.stop();
    await host.logged({ event: "stopping" });
    await finish();
    assert.equal((await host.exited).code, 0);
    await allEnd(processes);
    assert.equal(await it.peer.depth("slow"), 1);
  });

  await t.step("gives back what outlasts the shutdown timeout, and exits with 1", async () => {
    const second = await it.startHost({ args: ["--shutdown-timeout", "50ms"] });
    await it.peer.take("gate");
    assert.equal((await second.stop()).code, 1);
    await until("the message to be back", async () => await it.peer.depth("slow") === 1);
  });

  await t.step("takes its workers with it when it is killed", async () => {
    const third = await it.startHost();
    await it.peer.take("gate");
    const processes = descendantsOf(third.pid);
    assert.ok(processes.length > 0);
    await third.kill();
    await allEnd(processes);
  });
});

Deno.test("start on a terminal", async (t) => {
  await using it = await scene(FUNCTIONS, { start: false });
  await using terminal = await onTerminal(it, [...WARREN, "start"]);
  await terminal.shows(/^\d\d:\d\d:\d\d info +Ready: 3 of 3/m);

  await t.step("logs text, in which a user's text stays text", async () => {
    await it.peer.call("says", HOSTILE);
    await terminal.shows(/ info +\[says\] \{cause\} \{\{x\}\} \\u\{1b\}\[2J\\u\{7\}\n +12:00:00/);
    await terminal.shows(/ \[says\] own order=7 url=pg:\/\/u:\*\*\*@db n=\{"a":\[1\]\}$/m);
    await terminal.shows(
      / error \[says\] A request failed.* id=\w+\n.*forged\n +at .*says.ts:8:13/,
    );
    assert.doesNotMatch(terminal.text(), /(?!\n)\p{Cc}|^12:00:00 error forged/mu);
  });

  await t.step("ends at once at a second Ctrl-C", async () => {
    await busy(it);
    const processes = descendantsOf(terminal.pid);
    await until("the host to end", () => terminal.interrupt().then(() => false, () => true));
    assert.equal((await terminal.exited).code, 130);
    await allEnd(processes);
  });
});

Deno.test("deno task dev on a terminal", async (t) => {
  const warren = `deno ${WARREN.map((word) => JSON.stringify(word)).join(" ")}`;
  const files = Object.entries(FUNCTIONS).map(([path, text]) => [`my ${path}`, text]);
  await using it = await scene({
    ...Object.fromEntries(files),
    "deno.json": { tasks: { warren, dev: `${warren} dev` } },
  }, { start: false });
  await using terminal = await onTerminal(it, ["task", "dev", "--functions", "my functions"]);

  await t.step("prints each binding, and a call that works", async () => {
    const [, line] = await terminal.shows(/^Try, .*AMQP_URL:\n\n +(deno task warren .+)\n/m);
    assert.match(terminal.text(), /\[slow\] Serving queue slow$/m);
    const shell = `deno() { "$0" "$@"; }; ${line}`;
    const env = environment({ AMQP_URL: it.vhost.url });
    const options = { cwd: it.project.root, clearEnv: true, env };
    assert.equal(await run("sh", ["-c", shell, Deno.execPath()], options), "Hello, world\n");
  });

  await t.step("drains at Ctrl-C, which the whole process group gets", async () => {
    const finish = await busy(it);
    const processes = descendantsOf(terminal.pid);
    await terminal.interrupt();
    await terminal.shows(/Stopping/);
    await finish();
    assert.equal((await terminal.exited).code, 0);
    await allEnd(processes);
    assert.doesNotMatch(terminal.text(), /^\S+ (warn|error) /m);
    assert.equal(await it.peer.depth("slow"), 1);
  });
});
