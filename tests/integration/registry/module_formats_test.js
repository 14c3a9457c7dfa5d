import assert from "node:assert/strict";
import { scan } from "../../../host/registry/scan.ts";
import { together } from "../../support/function_source.js";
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

async function expect(it, answers) {
  const answered = Object.keys(answers).map(async (name) => {
    const { error, text } = await it.peer.call(name, "1").catch(() => ({ error: "no reply" }));
    return [name, error ?? text];
  });
  assert.deepEqual(Object.fromEntries(await Promise.all(answered)), answers, it.host.output());
}

/** Writes `files`, waits until each of `names` has failed to load, and ends every worker. */
async function breakFiles(it, files, names) {
  for (const [file, content] of Object.entries(files)) {
    if (content === undefined) it.project.remove(file);
    else it.project.write(file, content);
  }
  for (const name of names) await it.host.logged({ function: name, event: "load_failed" });
  await it.host.killWorkers();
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

Deno.test("CommonJS and JSX serve, and start again through a broken edit", async (t) => {
  await together(t, {
    async "beside ES modules"() {
      const compilerOptions = { jsx: "react", jsxFactory: "h" };
      const permissions = { "*": { read: false } };
      await using it = await scene({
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
      await expect(it, answers);
      await breakFiles(it, {
        "functions/plain.cjs": "broken (",
        "functions/compiled.js": "export default 1;",
        "functions/typed.cts": "broken (",
        "functions/page.tsx": "broken (",
        "functions/throws.ts":
          "\n\nthrow new Error('it parses, so it has a source map of its own');",
        "lib/named.js": "broken (",
        "lib/data.json": "{ broken",
        "lib/parts": undefined,
        "lib/short.ts": undefined,
      }, [...Object.keys(answers), "throws"]);
      await expect(it, { ...answers, throws: "failed" });
      const { stack } = await it.host.logged({ function: "throws", cause: "on purpose 1" });
      assert.match(stack, /\/functions\/throws\.ts:6:38\)/);
    },

    async "a secret file is not kept for a worker, whatever requires it"() {
      await using it = await scene({
        ".warren/kept.json": '"hidden"',
        "functions/pries.cjs": `module.exports = () => require("../.warren/kept.json");`,
      });
      it.project.write(".warren/kept.json", '"changed"');
      await expect(it, { pries: "failed" });
    },

    async 'under "type": "commonjs", in a functions folder that is a link'() {
      await using it = await scene({
        "package.json": { type: "commonjs" },
        "release/_compiled.js": COMPILED,
        "release/passes.mjs": `export { default, config } from "./_compiled.js";`,
        "release/requires.js": `module.exports = require("./_compiled");`,
        "release/throws.ts": `import "warren"; ${THROWS}`,
      }, { start: false });
      it.project.remove("functions");
      Deno.symlinkSync("release", it.project.path("functions"));
      it.host = await it.startHost();
      const answers = { passes: "number", requires: "number", throws: "failed" };
      await expect(it, answers);
      const broken = { "release/_compiled.js": "broken (", "release/throws.ts": "broken (" };
      await breakFiles(it, broken, Object.keys(answers));
      await expect(it, answers);
      const { stack } = await it.host.logged({ function: "throws", cause: "on purpose 1" }, 2);
      assert.match(stack, /\/functions\/throws\.ts:6:38\)/);
    },
  });
});
