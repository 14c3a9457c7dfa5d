import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const pastedFrom = (text) => JSON.parse(`{${/this to deno\.json: (.*)/.exec(text)[1]}}`);

const denialScene = shared(async (use) => {
  const uses = (call) =>
    source(`() => ${call}`, {}, `import { execSync, spawnSync } from "node:child_process";`);
  const permissions = {
    "*": { sys: ["statfs"] },
    second: { run: ["echo"] },
    shell: { run: ["echo"] },
    absent: { run: true },
  };
  const fixture = use(
    await scene({
      "deno.json": { warren: { permissions } },
      "functions/byName.js": uses(`spawnSync("true").status`),
      "functions/byPath.js": uses(`spawnSync("/bin/sh", ["-c", ":"]).status`),
      "functions/second.js": uses(`spawnSync("echo").status + spawnSync("true").status`),
      "functions/shell.js": uses(`execSync("true").length`),
      "functions/absent.js": uses(`spawnSync("./no such program").error.code`),
      "functions/inspects.js":
        `import { url } from "node:inspector"; export default () => url() ?? 0;`,
      "functions/asks.js": source("() => Deno.hostname() && Deno.networkInterfaces() && 0"),
    }),
  );
  return { ...fixture, permissions };
});

Deno.test("a program that is absent is not taken for a denial", async () => {
  const { peer } = await denialScene();
  assert.equal((await peer.call("absent")).text, "ENOENT");
});

const HIDDEN_DENIALS = ["byName", "byPath", "second", "shell", "inspects", "asks"];

concurrentTests(Object.fromEntries(HIDDEN_DENIALS.map((name) => [
  `a denial that Deno hides or misnames is told, with a grant that works (${name})`,
  async () => {
    const { host, peer, permissions, project } = await denialScene();
    assert.equal((await peer.call(name)).error, "failed");
    const { cause } = await host.logged({ function: name, event: "error_reply" });
    Object.assign(permissions, pastedFrom(cause).warren.permissions);
    project.write("deno.json", { warren: { permissions } });
    await host.logged({ function: name, event: "reloaded" });
    assert.equal((await peer.call(name)).text, "0", host.output());
  },
])));

Deno.test("a function that cannot load is told a cure that works", async () => {
  const imports = (name) => `import m from "${name}"; export default () => m;`;
  await using files = await project({
    "tsconfig.json": `{ "extends": "./base.json" } // with a comment`,
    "base.json": {
      compilerOptions: { baseUrl: ".", paths: { "@/*": ["src/*"], "db": ["src/db/index.ts"] } },
    },
    "src/m.ts": `export { default } from "./db";`,
    "src/db/index.ts": "export default 1;",
    "functions/star.ts": imports("@/m"),
    "functions/folder.ts": imports("@/db"),
    "functions/suffix.ts": imports("@/m.js"),
    "functions/exact.ts": imports("db"),
    "functions/base.ts": imports("src/m"),
    "functions/package.ts": imports("left-out"),
    "functions/listed.ts": "export default () => 1;",
    "functions/old.ts": imports("./_old.js"),
    "functions/_old.js": "module.exports = 1;",
    "deno.json": { warren: { permissions: { listed: { sys: ["inspector"] } } } },
  });
  const { stderr } = await files.run(["check"]);
  assert.match(stderr, /package\.ts: .*\n.*deno add npm:left-out/);
  assert.match(stderr, /listed\.ts: .*'inspector'.*"sys": true/);
  assert.match(stderr, /old\.ts: .*_old\.js.*name it \.cjs/);
  const cures = stderr.split("\n").filter((line) => line.includes("is an alias")).map(pastedFrom);
  assert.equal(cures.length, 5, stderr);

  files.write("deno.json", {
    ...cures[0],
    imports: Object.assign({}, ...cures.map(({ imports }) => imports)),
    warren: { permissions: { listed: { sys: true } } },
  });
  files.remove("functions/package.ts");
  files.write("functions/_old.cjs", "module.exports = 1;");
  files.write("functions/old.ts", imports("./_old.cjs"));
  const mended = await files.run(["check"]);
  assert.equal(mended.stdout.trim(), "7 functions, 0 problems", mended.stderr);
});
