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
import { run } from "warren/testing";
const file = { default: (n: number) => String(n) };
const client = await connect();
export const text: string = await client.call<typeof file>("f", 1);
// @ts-expect-error: the input is a number.
await client.call<typeof file>("f", "1");
// @ts-expect-error: the result is a string.
export const number: number | undefined = (await run(file, 1)).result;
// @ts-expect-error: it is not a schema.
export const config: Config = { input: 1 };`;

/** Ends only once the test has seen the host begin to stop, and has written the file "go". */
const HELD = `export default async () => {
  console.log("holding");
  while (!await Deno.stat("functions/_go").catch(() => false)) {
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  return "finished";
};`;

const familyOf = (pid) => [pid, ...childrenOf(pid).flatMap(familyOf)];

Deno.test("the tarball works on a machine with only Node, and no install scripts", async (t) => {
  await using vhost = await freshVhost();
  await using caller = await peer(vhost.url);
  await using place = await workplace(vhost.url, NPX, { nodeOnly: true });
  await run(Deno.execPath(), ["task", "pack", place.outside], { cwd: CHECKOUT });
  const tarball = join(place.outside, `warren-${manifest.version}.tgz`);
  await place.sh('npm install --ignore-scripts "$1"', tarball);
  await using host = await firstSteps(place, "npx --no -- deno");

  await t.step("the dashboard and what it imports are served", async () => {
    const { origin } = await host.logged({ event: "admin" });
    for (const path of ["/", "/assets/main.js", "/assets/vendor/preact/hooks.js"]) {
      const response = await fetch(origin + path);
      assert.ok(await response.text());
      assert.equal(response.status, 200, path);
    }
  });

  await t.step("plain Node calls a function", async () => {
    place.write("caller.mjs", NODE_CALLER);
    assert.equal(await place.sh("node caller.mjs"), "Hello, Node! true PermanentError\n");
  });

  await t.step("the types hold in Deno and in tsc", async () => {
    place.write("typed.mts", TYPED_CALLER);
    await place.sh(`
      npx --no -- deno check typed.mts
      npm install --ignore-scripts --prefix ../tools typescript@5.9.3
      ../tools/node_modules/.bin/tsc --noEmit --strict --module nodenext --target es2022 \
        --lib es2022 typed.mts`);
  });

  await t.step("a stack has the function's lines and none of Warren's", async () => {
    place.write("functions/throws.ts", 'export default () => { throw new Error("boom"); };');
    await until("its queue", async () => (await vhost.queues()).some((q) => q.name === "throws"));
    assert.equal((await caller.call("throws")).error, "failed");
    const record = JSON.stringify(await host.logged({ message: /boom/ }));
    assert.match(record, /throws\.ts:1/);
    assert.doesNotMatch(record, /node_modules/);
  });

  await t.step("the exit code comes through", async () => {
    assert.equal(await place.sh(`${NPX} nonsense || echo $?`), "2\n");
  });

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
  place.write("functions/held.ts", HELD);
  await until("its queue", async () => (await vhost.queues()).some((q) => q.name === "held"));

  await t.step("Ctrl-C through npx drains, and leaves nothing", async () => {
    await drains(host, (pid) => Deno.kill(-pid, "SIGINT"));
  });
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    await t.step(`so does ${signal} to npx alone`, async () => {
      await using host = await place.dev();
      await drains(host, (pid) => Deno.kill(pid, signal));
    });
  }
  await t.step("without npx the command is the host, and SIGTERM ends it with 0", async () => {
    await using host = await place.dev("node_modules/.bin/warren");
    assert.equal(host.find({ event: "ready" })[0].pid, host.pid);
    assert.equal((await host.stop()).code, 0);
  });

  await t.step("with only Deno, the unpacked tarball has its types", async () => {
    await using other = await workplace(vhost.url, "../package/bin/warren");
    other.write("typed.mts", TYPED_CALLER);
    await other.sh(`tar -xzf "$1" -C .. && ${other.command} init && deno check`, tarball);
  });

  await t.step("a project elsewhere can use this copy, as after npm install -g", async () => {
    const command = `'${place.root}/node_modules/.bin/warren'`;
    await using other = await workplace(vhost.url, command);
    await using _host = await firstSteps(other, "deno");
  });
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
