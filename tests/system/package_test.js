import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../deno.json" with { type: "json" };
import { DENO_FLAGS } from "../../host/cli/deno_flags.ts";
import { freshVhost } from "../support/broker.js";
import { childrenOf, isAlive } from "../support/host.js";
import { firstSteps, workplace } from "../support/installed.js";
import { peer } from "../support/peer.js";
import { run } from "../support/programs.js";
import { CHECKOUT } from "../support/project.js";
import { shared } from "../support/shared.js";
import { until } from "../support/wait.js";

/** `--no`: if the install has failed, npx must not look for the name in a registry. */
const NPX = "npx --no -- warren";

const NODE_CALLER = `
import { PermanentError } from "warren";
import { CallError, connect } from "warren/client";
const client = await connect();
const missing = await client.call("nowhere").catch((error) => error instanceof CallError);
console.log(await client.call("hello", "Node"), missing, new PermanentError("").name);
await client.close();`;

const TYPED_CALLER = `
import type { Config } from "warren";
import { connect } from "warren/client";
import { run, testHost } from "warren/testing";
const file = { default: (n: number) => String(n) };
const client = await connect();
export const text: string = await client.call<typeof file>("f", 1);
// @ts-expect-error: the input is a number.
await client.call<typeof file>("f", "1");
// @ts-expect-error: the result is a string.
export const number: number | undefined = (await run(file, 1)).result;
// @ts-expect-error: a run's state is a string.
export const state: number | undefined = (await (await testHost()).run("f", 1))?.state;
// @ts-expect-error: it is not a schema.
export const config: Config = { input: 1 };`;

const FLOW = `import { PermanentError } from "warren";
export const config = { workflow: true };
export default async (_, { sleep, invoke }) => {
  await sleep("a week", "7d");
  throw new PermanentError(await invoke("ask", "bank"), { code: "mine" });
};`;

const FLOW_TESTER = `
import { testHost } from "warren/testing";
await using host = await testHost("flows", { calls: { bank: () => "refused" } });
await host.send("flow", 1, { messageId: "a" });
await host.advance("7d");
const { error } = await host.run("flow", "a");
console.log(error.code, error.message);`;

/** Ends only once the test has seen the host begin to stop, and has written the file "go". */
const HELD = `export default async () => {
  console.log("holding");
  while (!await Deno.stat("functions/_go").catch(() => false)) {
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  return "finished";
};`;

const familyOf = (pid) => [pid, ...childrenOf(pid).flatMap(familyOf)];

async function killFamily({ pid }) {
  const family = familyOf(pid);
  Deno.kill(-pid, "SIGKILL");
  await until("every process to end", () => !family.some(isAlive));
}

/** The tarball, installed on a machine with only Node, and with no install scripts. */
const installedTarball = shared(async (use) => {
  const vhost = use(await freshVhost());
  const caller = use(await peer(vhost.url));
  const place = use(await workplace(vhost.url, NPX, { nodeOnly: true }));
  await run(Deno.execPath(), ["task", "pack", place.outside], { cwd: CHECKOUT });
  const tarball = join(place.outside, `warren-${manifest.version}.tgz`);
  await place.sh('npm install --ignore-scripts "$1"', tarball);
  await killFamily(await firstSteps(place, "npx --no -- deno"));
  place.write("functions/held.ts", HELD);
  /** A host under npx, whose disposal kills all its processes. */
  const dev = async () => {
    const host = await place.dev();
    return { ...host, [Symbol.asyncDispose]: () => killFamily(host) };
  };
  const drains = async (host, stop) => {
    const before = host.find({ message: "holding" }).length;
    const reply = caller.call("held");
    await host.logged({ message: "holding" }, before + 1);
    const family = familyOf(host.pid);
    try {
      stop(host.pid);
      await host.logged({ event: "stopping" });
      place.write("functions/_go", "");
      assert.equal((await reply).text, "finished");
      await host.logged({ event: "stopped" });
      await until("every process to end", () => !family.some(isAlive));
    } finally {
      for (const pid of family.filter(isAlive)) Deno.kill(pid, "SIGKILL");
      Deno.removeSync(join(place.root, "functions/_go"));
    }
  };
  return { vhost, caller, place, tarball, dev, drains };
});

Deno.test("from the tarball, the dashboard and what it imports are served", async () => {
  const { dev } = await installedTarball();
  await using host = await dev();
  const { origin } = await host.logged({ event: "admin" });
  for (const path of ["/", "/assets/main.js", "/assets/vendor/preact/hooks.js"]) {
    const response = await fetch(origin + path);
    assert.ok(await response.text());
    assert.equal(response.status, 200, path);
  }
});

Deno.test("from the tarball, plain Node calls a function", async () => {
  const { dev, place } = await installedTarball();
  await using _host = await dev();
  place.write("caller.mjs", NODE_CALLER);
  assert.equal(await place.sh("node caller.mjs"), "Hello, Node! true PermanentError\n");
});

Deno.test("from the tarball, testHost runs a workflow", async () => {
  const { place } = await installedTarball();
  await place.sh("mkdir -p flows");
  place.write("flows/flow.js", FLOW);
  place.write("tester.js", FLOW_TESTER);
  assert.equal(await place.sh("npx --no -- deno run -A tester.js"), "mine refused\n");
});

Deno.test("from the tarball, the types hold in Deno and in tsc", async () => {
  const { place } = await installedTarball();
  place.write("typed.mts", TYPED_CALLER);
  await place.sh(`
      npx --no -- deno check typed.mts
      npm install --ignore-scripts --prefix ../tools typescript@5.9.3
      ../tools/node_modules/.bin/tsc --noEmit --strict --module nodenext --target es2022 \
        --lib es2022 typed.mts`);
});

Deno.test("from the tarball, a stack has the function's lines and none of Warren's", async () => {
  const { caller, dev, place, vhost } = await installedTarball();
  await using host = await dev();
  place.write("functions/throws.ts", 'export default () => { throw new Error("boom"); };');
  await until("its queue", async () => (await vhost.queues()).some((q) => q.name === "throws"));
  assert.equal((await caller.call("throws")).error, "failed");
  const record = JSON.stringify(await host.logged({ message: /boom/ }));
  assert.match(record, /throws\.ts:1/);
  assert.doesNotMatch(record, /node_modules/);
});

Deno.test("from the tarball, the exit code comes through", async () => {
  const { place } = await installedTarball();
  assert.equal(await place.sh(`${NPX} nonsense || echo $?`), "2\n");
});

Deno.test("from the tarball, Ctrl-C through npx drains, and leaves nothing", async () => {
  const { drains, place } = await installedTarball();
  await using host = await place.dev();
  await drains(host, (pid) => Deno.kill(-pid, "SIGINT"));
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  Deno.test(`from the tarball, ${signal} to npx alone drains, and leaves nothing`, async () => {
    const { drains, place } = await installedTarball();
    await using host = await place.dev();
    await drains(host, (pid) => Deno.kill(pid, signal));
  });
}

Deno.test("from the tarball, without npx the command is the host, and SIGTERM ends it with 0", async () => {
  const { place } = await installedTarball();
  await using host = await place.dev("node_modules/.bin/warren");
  assert.equal(host.find({ event: "ready" })[0].pid, host.pid);
  assert.equal((await host.stop()).code, 0);
});

Deno.test("from the tarball, with only Deno, the unpacked tarball has its types", async () => {
  const { tarball, vhost } = await installedTarball();
  await using other = await workplace(vhost.url, "../package/bin/warren");
  other.write("typed.mts", TYPED_CALLER);
  await other.sh(`tar -xzf "$1" -C .. && ${other.command} init && deno check`, tarball);
});

Deno.test("from the tarball, a project elsewhere can use this copy, as after npm install -g", async () => {
  const { place, vhost } = await installedTarball();
  const command = `'${place.root}/node_modules/.bin/warren'`;
  await using other = await workplace(vhost.url, command);
  await using _host = await firstSteps(other, "deno");
});

Deno.test("a git URL works on a machine with only Node", async () => {
  await using vhost = await freshVhost();
  await using place = await workplace(vhost.url, NPX, { nodeOnly: true });
  // The working tree as it is, in a repository of its own.
  await place.sh(
    `git init --quiet --bare ../warren.git
    snapshot() { git --git-dir=../warren.git --work-tree="$checkout" "$@"; }
    checkout=$1
    snapshot add --all
    snapshot -c user.name=Test -c user.email=test@localhost -c commit.gpgsign=false commit -qm All
    npm install "git+file://$2/warren.git"`,
    CHECKOUT,
    place.outside,
  );
  // As an npm that runs no scripts leaves it. The first command then builds it.
  await place.sh("rm -rf node_modules/warren/lib");
  const host = await firstSteps(place, "npx --no -- deno");
  Deno.kill(-host.pid, "SIGINT");
  await host.exited;
  assert.ok(existsSync(join(place.root, "node_modules/warren/compose.yaml")));
});

Deno.test("deno install of a checkout works", async () => {
  await using vhost = await freshVhost();
  await using place = await workplace(vhost.url, "warren");
  const manual = Deno.readTextFileSync(join(CHECKOUT, "docs/installing.md"));
  const [, words] = /^deno install (.*)$/m.exec(manual);
  await place.sh(`cd "$1" && deno install --root "$2" ${words}`, CHECKOUT, place.outside);
  await using host = await firstSteps(place, "deno");
  for (const launcher of [join(place.outside, "bin/warren"), join(CHECKOUT, "bin/warren")]) {
    const text = Deno.readTextFileSync(launcher);
    assert.ok(DENO_FLAGS.slice(1).every((flag) => text.includes(flag)), text);
  }
  assert.equal((await host.stop()).code, 0);
});
