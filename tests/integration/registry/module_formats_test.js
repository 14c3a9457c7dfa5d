import assert from "node:assert/strict";
import { scan } from "../../../host/registry/scan.ts";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";

/** What tsc writes for a default export and a `config`. */
const COMPILED = `"use strict";
  Object.defineProperty(exports, "__esModule", { value: true });
  exports.config = { body: "json" };
  exports.default = (input) => typeof input;`;

const HELPERS = {
  "lib/outer.cjs": `module.exports = { other() {}, sum: require("./named").sum };`,
  "lib/named.js": `exports.sum = require("./parts").four + require("./data").one + require("pkg");`,
  "lib/parts/index.js": "exports.four = 4;",
  "lib/data.json": { one: 1 },
  "lib/private.txt": "not imported",
  "node_modules/pkg/package.json": { name: "pkg", version: "1.0.0" },
  "node_modules/pkg/index.js": "module.exports = 10;",
  "package.json": { dependencies: { pkg: "1" } },
};

/** Line 6 throws. Compiled, it would be line 10. */
const THROWS = `interface Erased {
  a: 1;
}
enum Size { small, large }
export default (input: string) => {
  if (input) { input.trim(); } throw new Error("on purpose " + Size.large);
};`;

async function expect(fixture, answers) {
  const answered = Object.keys(answers).map(async (name) => {
    const { error, text } = await fixture.peer.call(name, "1").catch(() => ({ error: "no reply" }));
    return [name, error ?? text];
  });
  assert.deepEqual(Object.fromEntries(await Promise.all(answered)), answers, fixture.host.output());
}

/** Writes `files`, waits until each of `names` has failed to load, and ends every worker. */
async function breakFiles(fixture, files, names) {
  for (const [file, content] of Object.entries(files)) {
    if (content === undefined) fixture.project.remove(file);
    else fixture.project.write(file, content);
  }
  for (const name of names) await fixture.host.logged({ function: name, event: "load_failed" });
  await fixture.host.killWorkers();
}

Deno.test("every kind of module is a function, and tests and declarations are not", async () => {
  const served = ["a.cjs", "b.cts", "c.jsx", "d.tsx", "get_spec.ts", "test.ts"];
  const skipped = ["a.spec.ts", "a.spec.cjs", "a.test.tsx", "a_test.cts", "a.d.cts", "a.js.map"];
  await using files = await project(
    Object.fromEntries([...served, ...skipped].map((file) => [`functions/${file}`, ""])),
  );
  assert.deepEqual(
    [...scan(files.path("functions")).keys()],
    served.map((file) => file.split(".")[0]),
  );
});

concurrentTests({
  "CommonJS and JSX serve beside ES modules, and start again through a broken edit": async () => {
    const compilerOptions = { jsx: "react", jsxFactory: "h" };
    const permissions = { "*": { read: false } };
    await using fixture = await scene({
      ...HELPERS,
      "deno.json": { compilerOptions, unstable: ["sloppy-imports"], warren: { permissions } },
      "functions/plain.cjs": `const { PermanentError } = require("warren");
          module.exports = (input) => { throw new PermanentError("", { code: typeof input }); };
          module.exports.config = { body: "json" };`,
      "functions/compiled.js": COMPILED,
      "functions/typed.cts": `import lib = require("../lib/outer.cjs");
          export = (input: string) => lib.sum;`,
      "functions/imports.ts": `import { sum } from "../lib/outer.cjs"; export default () => sum;`,
      "functions/peeks.cjs": `require("../lib/parts");
          module.exports = () => Deno.readTextFileSync("lib/private.txt");`,
      "functions/page.tsx": `const h = (tag: string) => tag; export default () => <main />;`,
      "lib/short.ts": "export default 2;",
      "functions/sloppy.ts": `import two from "../lib/short"; export default () => two;`,
      "functions/throws.ts": THROWS,
    });
    const answers = {
      ...{ plain: "number", compiled: "number", typed: "15", imports: "15" },
      ...{ page: "main", sloppy: "2", peeks: "failed" },
    };
    await expect(fixture, answers);
    await breakFiles(fixture, {
      "functions/plain.cjs": "broken (",
      "functions/compiled.js": "export default 1;",
      "functions/typed.cts": "broken (",
      "functions/page.tsx": "broken (",
      "functions/throws.ts": "\n\nthrow new Error('it parses, so it has a source map of its own');",
      "lib/named.js": "broken (",
      "lib/data.json": "{ broken",
      "lib/parts": undefined,
      "lib/short.ts": undefined,
    }, [...Object.keys(answers), "throws"]);
    await expect(fixture, { ...answers, throws: "failed" });
    const { stack } = await fixture.host.logged({ function: "throws", cause: "on purpose 1" });
    assert.match(stack, /\/functions\/throws\.ts:6:38\)/);
  },

  "a secret file is not kept for a worker, whatever requires it": async () => {
    await using fixture = await scene({
      ".warren/kept.json": '"hidden"',
      "functions/pries.cjs": `module.exports = () => require("../.warren/kept.json");`,
    });
    fixture.project.write(".warren/kept.json", '"changed"');
    await expect(fixture, { pries: "failed" });
  },

  "CommonJS serves in a commonjs package, in a functions folder that is a link": async () => {
    await using fixture = await scene({
      "package.json": { type: "commonjs" },
      "release/_compiled.js": COMPILED,
      "release/passes.mjs": `export { default, config } from "./_compiled.js";`,
      "release/requires.js": `module.exports = require("./_compiled");`,
      "release/throws.ts": `import "warren"; ${THROWS}`,
    }, { start: false });
    fixture.project.remove("functions");
    Deno.symlinkSync("release", fixture.project.path("functions"));
    fixture.host = await fixture.startHost();
    const answers = { passes: "number", requires: "number", throws: "failed" };
    await expect(fixture, answers);
    const broken = { "release/_compiled.js": "broken (", "release/throws.ts": "broken (" };
    await breakFiles(fixture, broken, Object.keys(answers));
    await expect(fixture, answers);
    const { stack } = await fixture.host.logged({ function: "throws", cause: "on purpose 1" }, 2);
    assert.match(stack, /\/functions\/throws\.ts:6:38\)/);
  },
});
