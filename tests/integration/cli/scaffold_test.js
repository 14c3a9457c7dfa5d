import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import manifest from "../../../deno.json" with { type: "json" };
import npmManifest from "../../../package.json" with { type: "json" };
import { run } from "../../support/programs.js";
import { CHECKOUT, environment, project } from "../../support/project.js";

const deno = (cwd, ...args) => run(Deno.execPath(), args, { cwd, env: environment() });
const read = (fixture, file) => Deno.readTextFileSync(fixture.path(file));

Deno.test("init and new write a project that checks, passes its tests and loads", async () => {
  await using fixture = await project({ "it's here/package.json": "{}" });
  const cwd = fixture.path("it's here");
  assert.equal((await fixture.run(["init", "it's here"])).code, 0);
  for (const name of ["orders.close", "1st/día-2"]) await deno(cwd, "task", "warren", "new", name);
  assert.match(await deno(cwd, "task", "test"), /ok \| 3 passed/);
  assert.match(await deno(cwd, "task", "warren", "check"), /3 functions, 0 problems/);
  await deno(cwd, "lint");
  await deno(cwd, "fmt", "--check", "functions");
  assert.doesNotMatch(read(fixture, "it's here/deno.json"), /(npm:|jsr:|npx )@?warren/);

  await run("git", ["init", "--quiet"], { cwd });
  const secrets = [".warren/token", ".env", "functions/.env"];
  assert.equal(await run("git", ["check-ignore", ...secrets], { cwd }), `${secrets.join("\n")}\n`);
});

Deno.test("init overwrites nothing, and a second run changes nothing", async () => {
  const own = {
    "deno.jsonc": "// mine\n{}",
    "package.json": '{ "name": "mine" }',
    "functions/hello.js": "export default () => 1;",
  };
  await using fixture = await project({ ...own, ".gitignore": "out\n.env" });
  for (const _ of [1, 2]) {
    const { code, stdout } = await fixture.run(["init"]);
    assert.equal(code, 0);
    assert.match(stdout, /add this to it:[^]*"warren\/testing": "file:/);
    for (const [file, text] of Object.entries(own)) assert.equal(read(fixture, file), text);
    assert.equal(read(fixture, ".gitignore"), "out\n.env\n.warren/\nnode_modules/\n");
    assert.equal(readdirSync(fixture.root, { recursive: true }).length, 5);
  }
  assert.match((await fixture.run(["init", "package.json"])).stderr, /is a file/);
});

Deno.test("new refuses what is not a function's name, or is taken, and writes nothing", async () => {
  await using fixture = await project({ "functions/a.b.js": "", "functions/c_test.ts": "" });
  const before = readdirSync(fixture.root, { recursive: true });
  const bad = [
    ...["", "../out", "/tmp/out", "a/../../out", "a\\b", "a/", "_helper", "a/_b", ".hidden", "a b"],
    ...['a"b', "a\nb", "a_test", "a.test", "a.ts", "node_modules/a", "warren.a", "x".repeat(300)],
  ];
  for (const name of bad) {
    const { code, stderr } = await fixture.run(["new", name]);
    assert.match(stderr, /cannot name a function: \S/, name);
    assert.equal(code, 2);
  }
  for (const name of ["a/b", "A.B", "c"]) {
    const { code, stderr } = await fixture.run(["new", name]);
    assert.match(stderr, /exists already/);
    assert.equal(code, 1);
  }
  assert.deepEqual(readdirSync(fixture.root, { recursive: true }), before);
});

Deno.test("a project that names Warren by a path on another machine gets the host's copy", async () => {
  await using fixture = await project({
    "deno.json": { imports: { warren: "file:///no/such/warren/host/mod.ts" } },
    "functions/a.ts": 'import { reply } from "warren"; reply(1); export default () => 1;',
  });
  const { stdout, stderr } = await fixture.run(["check"]);
  assert.match(stdout, /1 function, 0 problems/, stderr);
});

Deno.test("package.json agrees with deno.json, and gives Deno nothing to install", () => {
  assert.equal(npmManifest.version, manifest.version);
  const exported = Object.keys(npmManifest.exports).filter((name) => name !== "./package.json");
  assert.deepEqual(exported, Object.keys(manifest.exports));
  const lock = JSON.parse(Deno.readTextFileSync(`${CHECKOUT}/deno.lock`));
  assert.equal(lock.workspace.packageJson, undefined);
});
