import assert from "node:assert/strict";
import { sharedFilesOf } from "../../../host/config/shared_files.ts";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const wrapping = (label) =>
  `export const middleware = async (_, __, next) => "${label}(" + await next() + ")";`;
const PLAIN = `export default () => "f";`;

const sharedScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/nest/_warren.ts": `
        export const config = { timeout: "11s", concurrency: 3, maxBody: "1MB" };
        export const middleware = async (_: unknown, ctx: any, next: any) => {
          ctx.state.seen = Object.keys(ctx.state).length;
          return "outer(" + await next() + ")";
        };`,
      "functions/nest/in/_warren.cjs": `
        exports.config = { timeout: "12s", concurrency: 4 };
        exports.middleware = async (_, __, next) => "inner(" + await next() + ")";`,
      "functions/nest/in/f.js": `export const config = { timeout: "13s" }; ${wrapping("own")}
        export default (_, { state }) => JSON.stringify(state);`,
      "functions/live/deep/f.js": PLAIN,
      "functions/broken/_warren.js": wrapping("auth"),
      "functions/broken/f.js": `export const config = { idle: 0 };
        export default () => "f";`,
      "functions/saved/_warren.js": wrapping("auth"),
      "functions/saved/f.js": PLAIN,
    }),
  );
  const answer = async (name) => (await fixture.peer.call(name)).text;
  const becomes = (name, text) => until(text, async () => await answer(name) === text);
  return { ...fixture, answer, becomes };
});

concurrentTests({
  "middleware runs outermost first, and a nearer config wins key by key": async () => {
    const { answer, host } = await sharedScene();
    for (let call = 0; call < 2; call++) {
      assert.equal(await answer("nest.in.f"), `outer(inner(own({"seen":0})))`);
    }
    assert.deepEqual(host.find({ event: "load_failed", function: "nest.in.f" }), []);
    await using files = await project({
      "functions/_warren.js": `export const config = { timeout: 1, concurrency: 3, maxBody: 5 };`,
      "functions/in/_warren.mts": `export const config = { timeout: 2, concurrency: 4 };`,
      "functions/in/f.js": `export const config = { timeout: 3 }; ${PLAIN}`,
    });
    const [only, ...others] = JSON.parse((await files.run(["list", "--json"])).stdout);
    assert.deepEqual([only.timeout, only.concurrency, only.maxBody, others], [3, 4, 5, []]);
    assert.deepEqual(only.shared, ["functions/_warren.js", "functions/in/_warren.mts"]);
  },

  "creating, editing and deleting a _warren.ts, or editing its helper, swaps its functions":
    async () => {
      const { project, answer, becomes } = await sharedScene();
      assert.equal(await answer("live.deep.f"), "f");
      project.write("functions/live/_warren.ts", wrapping("a"));
      await becomes("live.deep.f", "a(f)");
      project.write("functions/live/_auth.js", wrapping("b"));
      project.write("functions/live/_warren.ts", `export * from "./_auth.js";`);
      await becomes("live.deep.f", "b(f)");
      project.write("functions/live/_auth.js", wrapping("c"));
      await becomes("live.deep.f", "c(f)");
      project.remove("functions/live/_warren.ts");
      await becomes("live.deep.f", "f");
    },

  "while a _warren.js is broken, misnamed or doubled, new workers still run the last good one":
    async () => {
      const { project, host, answer, becomes } = await sharedScene();
      const refused = async (cause) => {
        await host.logged({ event: "load_failed", function: "broken.f", cause });
        assert.equal(await answer("broken.f"), "auth(f)");
      };
      project.write("functions/broken/_warren.js", "export const middleware = (");
      await refused(/_warren\.js/);
      project.write("functions/broken/_warren.ts", wrapping("other"));
      await refused(/_warren\.js and .*_warren\.ts are in one folder/);
      project.write("functions/broken/_Warren.tsx", wrapping("other"));
      project.remove("functions/broken/_warren.js");
      project.remove("functions/broken/_warren.ts");
      await refused(/_Warren\.tsx must be named _warren\.tsx/);
      project.write("functions/broken/_warren.js", wrapping("mended"));
      project.remove("functions/broken/_Warren.tsx");
      await becomes("broken.f", "mended(f)");
    },

  "a slow save of a _warren.js never leaves its function without middleware": async () => {
    const { project, answer } = await sharedScene();
    const holds = async () => {
      for (const end = Date.now() + 900; Date.now() < end;) {
        assert.equal(await answer("saved.f"), "auth(f)");
      }
    };
    project.remove("functions/saved/_warren.js");
    await holds();
    project.write("functions/saved/_warren.js", "");
    await holds();
    project.write("functions/saved/_warren.js", wrapping("new"));
    await until("the new one", async () => {
      const text = await answer("saved.f");
      assert.notEqual(text, "f");
      return text === "new(f)";
    });
  },

  "warren check refuses each function below a _warren.ts that is wrong": async () => {
    const wrong = {
      queue: [`export const config = { queue: "q" };`, /config\.queue identifies one function/],
      default: [`export default { middleware() {} };`, /A default export is not used here/],
      plural: [`export const middlewares = [];`, /"middlewares" must be named "middleware"/],
      list: [`export const middleware = [];`, /must be a function; got an array/],
      throws: [`throw new Error("no key");`, /no key/],
      typo: [`export const config = { timout: 1 };`, /Did you mean "timeout"/],
    };
    await using files = await project(Object.fromEntries(
      [...Object.keys(wrong), "dangling"].flatMap((name) => [
        [`functions/${name}/f.js`, PLAIN],
        ...wrong[name] ? [[`functions/${name}/_warren.js`, wrong[name][0]]] : [],
      ]),
    ));
    Deno.symlinkSync("nowhere.js", files.path("functions/dangling/_warren.js"));
    const { code, stdout, stderr } = await files.run(["check"]);
    assert.deepEqual([code, stdout], [1, "7 functions, 7 problems\n"]);
    for (const [name, [, cause]] of Object.entries(wrong)) {
      assert.match(stderr.split("\n").find((line) => line.startsWith(`functions/${name}/`)), cause);
    }
  },

  "the shared files of a path are found without a host": async () => {
    const names = ["_warren.ts", "a/_warren_test.ts", "a/_warren.d.ts", "a/b/_warren.mjs"];
    await using files = await project(
      Object.fromEntries([...names, "c/_warren.ts"].map((name) => [`functions/${name}`, ""])),
    );
    const inside = (name) => files.path(`functions/${name}`);
    const folder = files.path("functions");
    assert.deepEqual(sharedFilesOf(folder, inside("a/b/f.ts")), [names[0], names[3]].map(inside));
    assert.throws(() => sharedFilesOf(folder, files.path("f.ts")), /is not under/);
  },
});
