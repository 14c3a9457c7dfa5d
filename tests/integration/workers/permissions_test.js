import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { IS_LINUX } from "../../support/processes.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

/** Runs the expression that it is sent, and answers with its value or with the error's name. */
const PROBE = source(`async (code) => {
  try { return { value: await eval(code) }; } catch ({ name }) { return { error: name }; }
}`);

const DENIED = { error: "NotCapable" };
const read = (path) => `Deno.readTextFileSync(${JSON.stringify(path)})`;
const write = (path) => `Deno.writeTextFileSync(${JSON.stringify(path)}, "x") ?? "written"`;
const RUN = `new Deno.Command("true").outputSync().code`;

/** Greets each connection and closes it. */
function server() {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  (async () => {
    for await (const connection of listener) {
      await new Blob(["hello"]).stream().pipeTo(connection.writable).catch(() => {});
    }
  })();
  const { port } = listener.addr;
  const dial = `Deno.connect({ hostname: "127.0.0.1", port: ${port} })
    .then(({ readable }) => new Response(readable).text())`;
  return { port, dial, [Symbol.dispose]: () => listener.close() };
}

const probeScene = shared(async (use) => {
  const first = use(server());
  const second = use(server());
  const permissions = {
    offline: { net: false, env: false, read: false, sys: false },
    narrow: {
      ...{ net: [`127.0.0.1:${first.port}`], read: ["./da ta"], write: ["./out"] },
      ...{ run: ["true"], sys: ["statfs"], env: ["APP_*", "AMQP_URL", "WARREN_*"], ffi: ["./x"] },
    },
    pointed: { read: ["./.env", "./.warren/kept.json"], write: ["./.warren/kept.json"] },
    wide: { read: true, write: ["."], env: true },
    everything: { all: true },
    except: { read: { allow: ["."], deny: ["./da ta"] }, env: { deny: ["OWN"] } },
  };
  const names = ["plain", ...Object.keys(permissions)];
  const fixture = use(
    await scene({
      "deno.json": { warren: { permissions: { ...permissions, comma: { write: ["./a,/"] } } } },
      ...Object.fromEntries(names.map((name) => [`functions/${name}.js`, PROBE])),
      "functions/.env": "OWN=own\nAMQP_URL=amqp://own\nWARREN_OWN=own",
      "functions/.env.production": "OWN=other",
      "functions/_note.txt": "note",
      "functions/static.js": `import text from "../.env" with { type: "text" };
      export default () => text;`,
      "functions/static_json.js": `import kept from "../.warren/kept.json" with { type: "json" };
      export default () => kept;`,
      "functions/comma.js": PROBE,
      "vault/env": "APP_FILE=file\nWARREN_HIDDEN=hidden",
      ".warren/kept.json": '"hidden"',
      "da ta/a.txt": "data",
      "out/.keep": "",
    }, { start: false }),
  );
  const { path } = fixture.project;
  Deno.symlinkSync("vault/env", path(".env"));
  Deno.symlinkSync("../.env", path("functions/_link"));
  Deno.symlinkSync("..", path("functions/_up"));
  const host = await fixture.startHost({
    env: { APP_HOST: "host", OTHER: "other", WARREN_X: "x" },
  });
  const expect = async (name, code, expected) =>
    assert.deepEqual((await fixture.peer.call(name, code)).json, expected, `${name}: ${code}`);
  const ENV = "Deno.env.toObject()";
  return { ...fixture, first, second, host, expect, ENV };
});

concurrentTests({
  "by default a function has the network, functions/ and functions/.env": async () => {
    const { ENV, expect, first } = await probeScene();
    await expect("plain", first.dial, { value: "hello" });
    await expect("plain", read("functions/_note.txt"), { value: "note" });
    await expect("plain", ENV, { value: { OWN: "own" } });
    await expect("plain", "process.env.OTHER ?? process.env.HOME ?? 0", { value: 0 });
    const others = [
      RUN.replace("true", "/bin/true"),
      "Deno.networkInterfaces()",
      "Deno.dlopen('./x', {})",
      read("deno.json"),
    ];
    for (const code of [...others, write("functions/_x")]) await expect("plain", code, DENIED);
  },
  "by default a function reads harmless facts of the machine, and no others": async () => {
    const { expect } = await probeScene();
    const os = (call) => `import("node:os").then((os) => (os.${call}, "read"))`;
    for (
      const fact of ["hostname", "release", "uptime", "cpus", "loadavg", "totalmem", "homedir"]
    ) {
      await expect("plain", os(`${fact}()`), { value: "read" });
    }
    for (const call of ["networkInterfaces()", "userInfo()", "setPriority(5)"]) {
      await expect("plain", os(call), DENIED);
    }
  },
  "no storage outlasts a worker, or is shared": async () => {
    const { expect } = await probeScene();
    await expect("plain", "(localStorage.token = 'mine', localStorage.token)", { value: "mine" });
    await expect("wide", "[localStorage.getItem('token'), typeof caches]", {
      value: [null, "undefined"],
    });
  },
  "a default permission can be taken away": async () => {
    const { ENV, expect, first } = await probeScene();
    await expect("offline", first.dial, DENIED);
    await expect("offline", read("functions/_note.txt"), DENIED);
    await expect("offline", "Deno.hostname()", DENIED);
    await expect("offline", ENV, { value: {} });
  },
  "a permission that is a list grants what it names, and no more": async () => {
    const { ENV, expect, first, second } = await probeScene();
    await expect("narrow", first.dial, { value: "hello" });
    await expect("narrow", second.dial, DENIED);
    await expect("narrow", read("da ta/a.txt"), { value: "data" });
    await expect("narrow", write("out/a"), { value: "written" });
    await expect("narrow", write("da ta/a.txt"), DENIED);
    await expect("narrow", RUN, { value: 0 });
    await expect("narrow", RUN.replace("true", "false"), DENIED);
    await expect("narrow", "Deno.hostname()", { value: Deno.hostname() });
    await expect("narrow", "Deno.dlopen('./x', {})", { error: "Error" });
    await expect("narrow", `({ ...${ENV}, PATH: undefined })`, {
      value: { OWN: "own", APP_FILE: "file", APP_HOST: "host" },
    });
  },
  "a path that Deno would split at a comma is refused": async () => {
    const { host } = await probeScene();
    await host.logged({ function: "comma", cause: /cannot take "\.\/a,", since it has a comma/ });
  },
  "a permission can allow and deny at once": async () => {
    const { ENV, expect } = await probeScene();
    await expect("except", read("out/.keep"), { value: "" });
    await expect("except", read("da ta/a.txt"), DENIED);
    await expect("except", ENV, { value: {} });
  },
  "AMQP_URL and WARREN_* never arrive": async () => {
    const { ENV, expect } = await probeScene();
    for (const name of ["wide", "everything"]) {
      const own = `Object.keys(${ENV}).filter((name) => /^(AMQP_|WARREN_|OTHER$)/.test(name))`;
      await expect(name, own, { value: ["OTHER"] });
    }
  },
  "no grant opens .env, .warren/ or the host's environment": async () => {
    const { expect, host, project } = await probeScene();
    const secrets = [
      ...[".env", "vault/env", ".warren/kept.json", "functions/.env", "functions/../.env"],
      ...["functions/_link", "functions/_up/vault/env", "functions/_up/.warren/kept.json"],
      ...["/proc/self/environ", "functions/.env.production"],
      ...["functions/_up/.env", "/proc/self/cwd/.env", `/proc/${host.pid}/environ`],
    ].filter((file) => IS_LINUX || !file.startsWith("/proc/"))
      .map((file) => file.startsWith("/") ? file : `${project.root}/${file}`);
    for (const name of ["plain", "pointed", "wide", "everything"]) {
      for (const file of secrets) {
        await expect(name, read(file), DENIED);
        const imported = `import(${JSON.stringify(file)}, { with: { type: "text" } })`;
        await expect(name, imported, { error: "TypeError" });
      }
      await expect(name, write(".warren/kept.json"), DENIED);
    }
    await expect("wide", "Deno.symlinkSync('.env', 'out/link')", DENIED);
    await expect("wide", "Deno.linkSync('.env', 'out/link')", DENIED);
    for (const name of ["static", "static_json"]) {
      await host.logged({ function: name, cause: /out of every function's reach/ });
    }
  },
});

/** For each function, an expression that it is denied. */
const denialsWith = (database) => ({
  reads: "Deno.readTextFileSync('my, app.env')",
  writes: write("out.txt"),
  dials: database.dial,
  looks: `import("node:dns/promises").then(({ lookup }) => lookup("localhost"))`,
  runs: RUN,
  shells: `import("node:child_process").then(({ execSync }) => void execSync("true"))`,
  asks: "Deno.networkInterfaces()",
  temp: "Deno.removeSync(Deno.makeTempFileSync())",
});

const defaultsScene = shared(async (use) => {
  const database = use(server());
  const denials = denialsWith(database);
  const permissions = {
    "*": { net: false, env: ["DATABASE_PORT"] },
    top: { net: true },
    own: { env: [] },
  };
  const fixture = use(
    await scene({
      "deno.json": { warren: { permissions } },
      "my, app.env": "data",
      "functions/own.js": source("() => Deno.env.toObject()"),
      "functions/top.js": `import { connect } from "node:net";
      const socket = connect(Deno.env.get("DATABASE_PORT"), "127.0.0.1");
      const greeting = await new Promise((resolve) => socket.once("data", resolve));
      export default () => String(greeting);`,
      ...Object.fromEntries(
        Object.entries(denials).map((
          [name, code],
        ) => [`functions/${name}.js`, source(`() => ${code}`)]),
      ),
    }, { env: { DATABASE_PORT: `${database.port}` } }),
  );
  return { ...fixture, permissions };
});

Deno.test("a name overrides the default permissions, for top-level code too", async () => {
  const { peer } = await defaultsScene();
  assert.equal((await peer.call("top")).text, "hello");
  assert.deepEqual((await peer.call("own")).json, {});
});

concurrentTests(
  Object.fromEntries(
    Object.keys(denialsWith({})).map((
      name,
    ) => [`a denial names a line for deno.json that works (${name})`, async () => {
      const { host, peer, permissions, project } = await defaultsScene();
      assert.equal((await peer.call(name)).error, "failed");
      const { cause } = await host.logged({ function: name, cause: /has no \w+ access/ });
      assert.match(cause, new RegExp(`The function "${name}" has no \\w+ access to \\S`));
      const pasted = JSON.parse(`{${cause.split("add this to deno.json: ")[1]}}`);
      Object.assign(permissions, pasted.warren.permissions);
      project.write("deno.json", { warren: { permissions } });
      await host.logged({ function: name, event: "reloaded" });
      assert.equal((await peer.call(name)).error, undefined);
    }]),
  ),
);
