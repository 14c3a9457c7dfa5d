import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { startHost } from "../../support/host.js";
import { run } from "../../support/programs.js";
import { CHECKOUT } from "../../support/project.js";
import { scene } from "../../support/scene.js";

/** Warren depends on it, so it is in Deno's cache. */
const PACKAGE = "npm:fastest-levenshtein@1.0.16";
const measures = (from) =>
  `import { distance } from "${from}"; export default () => distance("a", "abc");`;
const REFUSES = `import { PermanentError } from "warren";
  export default () => { throw new PermanentError("No", { code: "refused" }); };`;

const INSTALLED = {
  "package.json": { dependencies: { outer: "1" } },
  "node_modules/outer/package.json": { name: "outer", version: "1.0.0", main: "main.js" },
  "node_modules/outer/main.js": `exports.value = require("inner") + 1;`,
  "node_modules/inner/package.json": { name: "inner", version: "1.0.0" },
  "node_modules/inner/index.js": "module.exports = 6;",
  "functions/installed.ts": `import { value } from "outer"; export default () => value;`,
};

async function expect(fixture, answers) {
  for (const [name, expected] of Object.entries(answers)) {
    const { error, text } = await fixture.peer.call(name).catch(() => ({ error: "no reply" }));
    assert.equal(error ?? text, expected, `${name}:\n${fixture.host.output()}`);
  }
}

/** Breaks `file`, ends every worker, and expects the same answers from new ones. */
async function survives(fixture, file, content, answers) {
  const complaints = fixture.host.find({ event: "load_failed" }).length;
  fixture.project.write(file, content);
  await fixture.host.logged({ event: "load_failed" }, complaints + 1);
  await fixture.host.killWorkers();
  await expect(fixture, answers);
}

const lock = () => Deno.readTextFileSync(join(CHECKOUT, "deno.lock"));

concurrentTests({
  "imports work with an import map": async () => {
    const config = {
      imports: {
        "distance": PACKAGE,
        "@/": "./my lib/",
        "warren": join(CHECKOUT, "host/mod.ts"),
      },
    };
    await using fixture = await scene({
      "deno.json": config,
      "my lib/a b.ts": `import data from "./data.json" with { type: "json" };
          export const value: number = data.value;`,
      "my lib/data.json": { value: 5 },
      "functions/a, b/c d.ts": `import { value } from "@/a b.ts"; export default () => value;`,
      "functions/direct.ts": measures(PACKAGE),
      "functions/mapped.ts": measures("distance"),
      "functions/own.ts": REFUSES,
    });
    const answers = { "a, b.c d": "5", "direct": "2", "mapped": "2", "own": "refused" };
    await expect(fixture, answers);
    await survives(fixture, "my lib/data.json", "{ broken", answers);
    await survives(fixture, "my lib/a b.ts", "export const = ;", answers);
    await survives(fixture, "functions/mapped.ts", "export default (", answers);
    await survives(fixture, "deno.json", { imports: {} }, answers);
    fixture.project.remove("deno.lock");
    await survives(fixture, "deno.json", "{ broken", answers);
  },
  "imports work in a folder with a comma in its path": async () => {
    await using fixture = await scene({
      "a, b/.env": "KEPT=1",
      "a, b/lib/helper.ts": "export default 3;",
      "a, b/functions/f.ts": `import value from "../lib/helper.ts"; export default () => value;`,
      "a, b/functions/g.ts": `export default () => Deno.readTextFileSync(".env");`,
      "a, b/deno.json": { warren: { permissions: { g: { read: ["."] } } } },
    }, { start: false });
    await using host = await startHost({ root: fixture.project.path("a, b") }, fixture.vhost.url);
    await expect({ ...fixture, host }, { f: "3", g: "failed" });
  },
  "imports work with an import map that leaves warren out, and no lock file": async () => {
    await using fixture = await scene({
      "deno.json": { lock: false, imports: { distance: PACKAGE } },
      "functions/_helper.ts": `import "npm:croner@11.2.0";`,
      "functions/both.ts": `import "warren"; import "./_helper.ts"; ${measures("distance")}`,
    });
    await expect(fixture, { both: "2" });
    await survives(fixture, "functions/both.ts", "export default (", { both: "2" });
  },
  "imports work with a HOME of its own, which does not move Deno's cache": async () => {
    await using fixture = await scene({
      "functions/.env": "HOME=home",
      "functions/homed.ts": `import "${PACKAGE}"; export default () => Deno.env.get("HOME");`,
    });
    await expect(fixture, { homed: "home" });
    assert.ok(!existsSync(fixture.project.path("home")));
  },
  "imports work with package.json and node_modules": async () => {
    await using fixture = await scene({ ...INSTALLED, "functions/own.ts": REFUSES });
    const answers = { installed: "7", own: "refused" };
    await expect(fixture, answers);
    fixture.project.write("node_modules/inner/index.js", "module.exports = 7;");
    fixture.project.write("package.json", { dependencies: { outer: "^1" } });
    await fixture.host.logged({ function: "installed", event: "reloaded" });
    await survives(fixture, "package.json", "{ broken", { ...answers, installed: "8" });
  },
  "a package may read its own files, in Deno's cache or a workspace's node_modules": async () => {
    const info = JSON.parse(await run(Deno.execPath(), ["info", "--json", PACKAGE]));
    const cached = pathToFileURL(info.npmPackages[PACKAGE.slice(4)].localPath);
    const reads = (url) => `export default () => Deno.statSync(new URL("${url}")).isFile;`;
    await using fixture = await scene({
      "node_modules/hoisted/data.txt": "",
      "app/functions/cached.ts": `import "${PACKAGE}"; ${reads(`${cached}/package.json`)}`,
    }, { start: false });
    const hoisted = pathToFileURL(fixture.project.path("node_modules/hoisted/data.txt"));
    fixture.project.write("app/functions/hoisted.ts", reads(hoisted));
    await using host = await startHost({ root: fixture.project.path("app") }, fixture.vhost.url);
    await expect({ ...fixture, host }, { cached: "true", hoisted: "true" });
  },
  "imports work with no deno.json, where Warren's own does not apply": async () => {
    const before = lock();
    await using fixture = await scene({
      "lib/helper.ts": "export default 3;",
      "functions/helped.ts": `import value from "../lib/helper.ts"; export default () => value;`,
      // Warren's lock file has no entry for this range.
      "functions/direct.ts": measures(PACKAGE.replace("@", "@~")),
      "functions/own.ts": REFUSES,
      "functions/borrower.ts": `import "zod"; export default () => 1;`,
    });
    const answers = { helped: "3", direct: "2", own: "refused" };
    await expect(fixture, answers);
    await fixture.host.logged({ function: "borrower", cause: /"zod" not a dependency/ });
    assert.equal(lock(), before);
    await survives(fixture, "deno.json", "{ broken", answers);
  },
});
