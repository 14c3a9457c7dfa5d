// The short cuts of a start with many functions: one `deno info` for all, and no worker for a
// function whose source proves its `config`. Neither may change what a function is found to be.

import assert from "node:assert/strict";
import { define } from "../../../host/registry/definition.ts";
import { readProject } from "../../../host/registry/project.ts";
import { scan } from "../../../host/registry/scan.ts";
import { readSource } from "../../../host/registry/source.ts";
import { Launcher } from "../../../host/workers/launcher.ts";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { project } from "../../support/project.js";

const HANDLER = "export default () => 1;";

/** For each function, a way to read its source as a host does. */
function readersOf({ root, path }) {
  const read = readProject({ root, folder: path("functions") });
  return [...scan(read.folder)].map(([name, [file]]) => () =>
    readSource(read, name, file, () => {})
  );
}

async function listed(files, env) {
  const { stdout } = await files.run(["list", "--json"], { env });
  return Object.fromEntries(JSON.parse(stdout).map((one) => [one.name, one]));
}

concurrentTests({
  "inert functions share one throwaway worker, and get the settings that a worker finds":
    async () => {
      await using files = await project({
        "functions/_limits.ts": "export const LIMITS = { slow: 5 * 60_000 } as const;",
        "functions/_names.json": { queue: "named" },
        "functions/plain.js": HANDLER,
        "functions/shop/_warren.ts": `export const config = { concurrency: 3, timeout: "2s" };
          export function onStop(): void {}`,
        "functions/shop/typed.ts": `import { type Config, PermanentError } from "warren";
          import { LIMITS } from "../_limits.ts";
          import names from "../_names.json" with { type: "json" };
          interface Order { id: string }
          export const config = {
            ...names, timeout: LIMITS.slow, idle: undefined, orderBy: (order: Order) => order.id,
          } satisfies Config;
          export default { paid() { throw new PermanentError("no"); } };`,
        "functions/shop/other.mts": `${HANDLER} export const onFailure = () => {};`,
      });
      const sources = await Promise.all(readersOf(files).map((read) => read()));
      let launches = 0;
      const launcher = new class extends Launcher {
        launch(...args) {
          launches++;
          return super.launch(...args);
        }
      }();
      await using _ = { [Symbol.asyncDispose]: () => launcher.close() };
      const settingsOf = (sources) =>
        Promise.all(sources.map(async (source) => (await define(launcher, source)).settings));
      const proven = await settingsOf(sources);
      assert.equal(launches, 1);
      assert.deepEqual(await settingsOf(sources), proven);
      assert.equal(launches, 1);
      const loaded = await settingsOf(sources.map((one) => ({ ...one, inertExports() {} })));
      assert.deepEqual([launches, proven], [4, loaded]);
      assert.deepEqual([proven[2].queue.name, proven[2].timeout], ["named", 300_000]);
    },

  "what Deno reads otherwise than its bare syntax says is left to a worker": async () => {
    const limited = (to) => `export const config = { concurrency: ${to} }; ${HANDLER}`;
    await using files = await project({
      "functions/asserted.ts": limited("1 + 2 as number * 3"),
      "functions/_limit.d.css.ts": "export const limit = 2;",
      "functions/declared.ts": `import { limit } from "./_limit.d.css.ts"; ${limited("limit")}`,
    });
    const sources = await Promise.all(readersOf(files).map((read) => read()));
    const [asserted, declared] = await Promise.all(sources.map((one) => one.inertExports()));
    assert.deepEqual([asserted, declared], [undefined, undefined]);
    const found = await listed(files);
    assert.equal(found.asserted.concurrency, 9);
    assert.match(found.declared.error, /export named 'limit'/);
  },

  "a function is read the same among others as alone": async () => {
    const imports = (line) => `import ${line}; ${HANDLER}`;
    await using files = await project({
      "deno.json": { unstable: ["raw-imports"] },
      "functions/_both.js": `import "./_inner.js";`,
      "functions/_inner.js": "",
      "functions/_data.json": [1],
      "functions/_broken.ts": "export const = ;",
      "functions/plain.js": HANDLER,
      "functions/code.js": imports(`"./_both.js"`),
      "functions/text.js": imports(`text from "./_both.js" with { type: "text" }`),
      "functions/json.js": imports(`data from "./_data.json" with { type: "json" }`),
      "functions/untyped.js": imports(`data from "./_data.json"`),
      "functions/broken.js": imports(`"./_broken.ts"`),
      "functions/missing.js": imports(`"./_missing.js"`),
      "functions/old.cjs": `require("./_inner"); module.exports = () => 1;`,
      "functions/own.js": imports(`"warren"`),
      "functions/limit1.js": imports(`"npm:p-limit@7.3.3"`),
      "functions/limit2.js": imports(`"npm:p-limit@7.3.3"`),
    });
    await using installed = await project({
      "package.json": { dependencies: { outer: "1" } },
      "node_modules/outer/package.json": { name: "outer", version: "1.0.0" },
      "node_modules/outer/index.js": "",
      "functions/plain.js": HANDLER,
      "functions/outer1.js": imports(`"outer"`),
      "functions/outer2.js": imports(`"outer"`),
    });
    for (const readers of [readersOf(files), readersOf(installed)]) {
      const together = await Promise.all(readers.map((read) => read()));
      for (const [index, read] of readers.entries()) {
        const alone = await read();
        assert.equal(together[index].fingerprint, alone.fingerprint, alone.program.name);
      }
    }
  },

  "config is never stale, and no function's trouble is another's": async () => {
    const limited = (from) => `export const config = { concurrency: ${from} }; ${HANDLER}`;
    const doubling = Array.from({ length: 40 }, (_, n) => `const a${n + 1} = [a${n}, a${n}];`);
    const permissions = { "*": { env: ["LIMIT"] }, "refused.*": { sys: ["nonsense"] } };
    await using files = await project({
      "deno.json": { warren: { permissions } },
      "functions/_shared.js": "export const shared = { limit: 2 };",
      "functions/a_tampers.js": `import { shared } from "./_shared.js";
        shared.limit = 9; ${limited("shared.limit")}`,
      "functions/b_reads.js": `import { shared } from "./_shared.js"; ${limited("shared.limit")}`,
      "functions/variable.js": limited(`Number(Deno.env.get("LIMIT"))`),
      "functions/exits.js": `Deno.exit(3); ${HANDLER}`,
      "functions/huge.js": `const a0 = 1; ${doubling.join("")} ${limited("a40")}`,
      "functions/unlinked.js": `import { absent } from "./_shared.js"; ${HANDLER}`,
      "functions/refused/a.js": HANDLER,
      "functions/refused/b.js": HANDLER,
    });
    const first = await listed(files, { LIMIT: "4" });
    const limits = (all) => ["a_tampers", "b_reads", "variable"].map((one) => all[one].concurrency);
    assert.deepEqual(limits(first), [9, 2, 4]);
    assert.match(first.exits.error, /exited with code 3/);
    assert.match(first.huge.error, /config\.concurrency must be/);
    assert.match(first.unlinked.error, /export named 'absent'/);
    for (const name of ["refused.a", "refused.b"]) assert.match(first[name].error, /nonsense/);

    for (const file of ["exits.js", "huge.js", "unlinked.js", "refused"]) {
      files.remove(`functions/${file}`);
    }
    files.write("functions/_shared.js", "export const shared = { limit: 3 };");
    assert.deepEqual(limits(await listed(files, { LIMIT: "5" })), [9, 3, 5]);
  },
});
