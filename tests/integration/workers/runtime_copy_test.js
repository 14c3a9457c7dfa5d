import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { run } from "../../support/programs.js";
import { scene } from "../../support/scene.js";

const FILES = {
  "deno.json": { warren: { permissions: { "*": { read: false } } } },
  "functions/plain.js": "export default () => new Error().stack;",
  "functions/throws.js": "export default () => { throw new Error('no'); };",
  "functions/streams.js": "export default async function* () { yield 1; }",
  "functions/calls.js": `import { CallError } from "warren";
    export default (_, { call }) => call("absent").catch((error) => error instanceof CallError);`,
};

const denoInfo = async (...args) =>
  JSON.parse(await run(Deno.execPath(), ["info", "--json", ...args]));

/** Deno's own cache stays where it is, so that nothing is downloaded again. */
async function startWithOwnCache({ startHost, project }) {
  const { denoDir } = await denoInfo();
  return await startHost({ env: { XDG_CACHE_HOME: project.path("cache"), DENO_DIR: denoDir } });
}

concurrentTests({
  "a worker reads the code of a feature only when it is used": async () => {
    await using fixture = await scene(FILES, { start: false });
    const { peer, project } = fixture;
    const host = await startWithOwnCache(fixture);
    const [copy] = readdirSync(project.path("cache/warren"));
    const { modules: read } = await denoInfo(project.path(`cache/warren/${copy}/runtime/main.mjs`));
    const own = read.map(({ specifier }) => specifier).filter((url) => url.includes(copy));
    assert.deepEqual(own.map((url) => url.split("/").pop()).sort(), ["core.mjs", "main.mjs"]);
    const onDemand = /runtime\/(transaction|workflow|streams)\/|body\/form\./;
    assert.deepEqual(read.filter(({ specifier, error }) => error || onDemand.test(specifier)), []);

    assert.match((await peer.call("plain")).text, new RegExp(copy), host.output());
    assert.equal((await peer.call("calls")).json, true);
    await peer.call("throws");
    const { stack } = await host.logged({ function: "throws", event: "error_reply" });
    assert.match(stack, /^Error: no\n +at .*throws\.js:1:\d+\)?$/);
    project.remove("cache");
    assert.deepEqual((await peer.call("streams")).json, [1], host.output());
  },

  "a copy that has lost a file, or its content, is made again": async () => {
    await using fixture = await scene(FILES, { start: false });
    const { peer, project } = fixture;
    const host = await startWithOwnCache(fixture);
    const [copy] = readdirSync(project.path("cache/warren"));
    project.remove(`cache/warren/${copy}/runtime/streams/mod.mjs`);
    assert.deepEqual((await peer.call("streams")).json, [1], host.output());
    project.write(`cache/warren/${copy}/runtime/main.mjs`, "");
    assert.match((await peer.call("plain")).text, new RegExp(copy), host.output());
  },

  "a function that may write around the cache cannot write in it": async () => {
    await using fixture = await scene({
      "deno.json": { warren: { permissions: { save: { write: [".", "cache/warren/inner"] } } } },
      "functions/save.js": "export default ({ path }) => Deno.writeTextFile(path, '');",
    }, { start: false });
    const host = await startWithOwnCache(fixture);
    const save = async (path) => (await fixture.peer.call("save", { path })).error;
    assert.equal(await save("cache/other"), undefined);
    for (const path of ["cache/warren/file", "cache/warren/inner"]) {
      assert.equal(await save(path), "failed", path);
    }
    assert.match(host.output(), /out of every function's reach/);
  },

  "workers start without a cache that can be written": async () => {
    await using fixture = await scene({ ...FILES, "cache/warren": "a file" }, { start: false });
    await startWithOwnCache(fixture);
    assert.deepEqual((await fixture.peer.call("streams")).json, [1]);
  },
});
