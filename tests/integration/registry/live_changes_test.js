import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const says = (text, config) => source(`() => ${JSON.stringify(text)}`, config);

/** Makes a change, and waits for the host to log `event` about the function `name`. */
async function change(host, name, act, event = "reloaded") {
  const pattern = { function: name, event };
  const count = host.find(pattern).length;
  act();
  return await host.logged(pattern, count + 1);
}

Deno.test("a change swaps the function that it concerns, and no other", async () => {
  const permissions = { bystander: { env: false } };
  const main = (word, config) =>
    source(
      `() => ["${word}", helper, data, Deno.env.get("OWN"), Deno.env.get("HOSTS")].join()`,
      config,
      `import helper from "../lib/helper.ts";
       import data from "./_data.json" with { type: "json" };`,
    );
  await using fixture = await scene({
    "deno.json": { warren: { permissions } },
    "lib/helper.ts": "export default 1;",
    "functions/_data.json": "1",
    "functions/f.ts": main("a"),
    "functions/bystander.ts": source("() => Deno.pid"),
  }, { env: { HOSTS: "h" } });
  const { host, peer, project: { write, remove, path } } = fixture;
  const bystander = (await peer.call("bystander")).text;
  const step = async (what, act, expected, event) => {
    await change(host, "f", act, event);
    if (event === "load_failed") await host.killWorkers();
    assert.equal((await peer.call("f")).text, expected, `after ${what}`);
  };

  await change(host, "a.new", () => write("functions/a/new.js", says("new")), "serving");
  assert.equal((await peer.call("a.new")).text, "new");
  await step("an edit", () => write("functions/f.ts", main("b")), "b,1,1,,");
  await step("a helper", () => write("lib/helper.ts", "export default 2;"), "b,2,1,,");
  await step("a JSON import", () => write("functions/_data.json", "2"), "b,2,2,,");
  await step("functions/.env", () => write("functions/.env", "OWN=o"), "b,2,2,o,");
  await step("permissions", () => {
    write("deno.json", { warren: { permissions: { ...permissions, f: { env: ["HOSTS"] } } } });
  }, "b,2,2,o,h");
  await step("a save by rename", () => {
    write("functions/.f.tmp", main("c"));
    Deno.renameSync(path("functions/.f.tmp"), path("functions/f.ts"));
  }, "c,2,2,o,h");
  assert.equal((await peer.call("bystander")).text, bystander, host.output());
  // Each of these keeps the last good version.
  const BROKEN = {
    "a syntax error": () => write("functions/f.ts", "export default ("),
    "a bad config": () => write("functions/f.ts", main("d", { timeuot: 1 })),
    "a throw on load": () => write("functions/f.ts", `${main("d")} throw new Error("no");`),
    "a syntax error in what is imported in mid-call": () => {
      write("functions/_lazy.ts", "export default (");
      write("functions/f.ts", `${main("d")} export const later = () => import("./_lazy.ts");`);
    },
    "top-level code that outgrows its memory": () => {
      const table = "export const table = new Uint8Array(100e6).fill(1);";
      write("functions/f.ts", `${main("d", { memory: "64MB" })} ${table}`);
    },
    "a file that is not UTF-8": () =>
      Deno.writeFileSync(path("functions/f.ts"), Buffer.from(main("café"), "latin1")),
    "a missing helper": () => {
      remove("lib");
      write("functions/f.ts", main("d"));
    },
  };
  for (const [name, act] of Object.entries(BROKEN)) {
    await step(name, act, "c,2,2,o,h", "load_failed");
  }
  await step("the mended version", () => {
    write("lib/helper.ts", "export default 3;");
    write("functions/f.ts", main("e"));
  }, "e,3,2,o,h");
  await step("functions/.env is deleted", () => remove("functions/.env"), "e,3,2,,h");
  assert.deepEqual(host.find({ function: "bystander", event: "reloaded" }), []);
});

const holds = (config) =>
  source(
    `async (input) => { console.log(input); while (!up(input)) await sleep(20); return input; }`,
    config,
    `const up = (file) => [...Deno.readDirSync("functions")].some(({ name }) => name === file);`,
  );

const configScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/f.js": says("f"),
      "functions/bound.js": says("bound", { routingKey: ["kept", "dropped"] }),
      "functions/held.js": holds({ concurrency: 1 }),
    }),
  );
  const { host, peer } = fixture;
  const { write, remove } = fixture.project;
  const edit = (name, text) => change(host, name, () => write(`functions/${name}.js`, text));
  const consumers = async (queue) => (await peer.channel.checkQueue(queue)).consumerCount;
  return { ...fixture, write, remove, edit, consumers };
});

Deno.test("a removed binding is unbound, and another's stays", async () => {
  const { edit, peer, vhost } = await configScene();
  await peer.channel.bindQueue("bound", "warren", "theirs");
  await edit("bound", says("bound", { routingKey: ["kept", "added"] }));
  const bound = (await vhost.bindings()).filter(({ destination }) => destination === "bound");
  assert.deepEqual(bound.map(({ routing_key }) => routing_key).sort(), [
    "added",
    "kept",
    "theirs",
  ]);
});

Deno.test("a function moves to another queue, or else keeps its own from a newcomer", async () => {
  const { consumers, edit, host, peer, remove, write } = await configScene();
  await edit("f", says("moved", { queue: "g" }));
  assert.equal((await peer.call("g")).text, "moved");
  await until("f to have no consumer", async () => await consumers("f") === 0);

  // A function that cannot move keeps its queue from a newcomer.
  const refused = (name, queue) =>
    change(host, name, () => write(`functions/${name}.js`, says("", { queue })), "load_failed");
  assert.match((await refused("f", "held")).cause, /also the queue of functions\/held\.js/);
  assert.match((await refused("heir", "g")).cause, /also the queue of functions\/f\.js/);
  assert.equal(await consumers("g"), 1);
  remove("functions/heir.js");
  await change(host, "f", () => remove("functions/f.js"), "removed");
});

Deno.test("another concurrency serves while the old version drains", async () => {
  const { edit, host, peer, write } = await configScene();
  const replies = times(3, () => peer.call("held", "_first"));
  await host.logged({ message: "_first" });
  await until("two to wait", async () => await peer.depth("held") === 2);
  await edit("held", holds({ concurrency: 2 }));
  await host.logged({ message: "_first" }, 2);
  write("functions/_first", "");
  assert.deepEqual((await replies).map(({ text }) => text), Array(3).fill("_first"));
  await host.logged({ message: "_first" }, 3);
  assert.equal(host.find({ message: "_first" }).length, 3);
});

Deno.test("a deleted file finishes its calls, and keeps its queue and messages", async () => {
  await using fixture = await configScene.take();
  const { consumers, host, peer, remove, write } = fixture;
  const running = peer.call("held", "_second");
  await host.logged({ message: "_second" });
  remove("functions/held.js");
  await until("no consumer", async () => await consumers("held") === 0);
  const waiting = peer.call("held");
  write("functions/_second", "");
  assert.equal((await running).text, "_second");
  await host.logged({ function: "held", event: "removed" });
  await until("the message to wait", async () => await peer.depth("held") === 1);
  write("functions/held.js", says("back"));
  assert.equal((await waiting).text, "back");
});

Deno.test("a swapped directory symlink counts, in dev too, except with --no-watch", async () => {
  await using fixture = await scene({
    "one/f.js": says("one"),
    "two/f.js": says("two"),
  }, { start: false });
  await using still = await scene({}, { start: false });
  const { path, remove } = fixture.project;
  remove("functions");
  Deno.symlinkSync("one", path("functions"));
  const [dev, fixed] = await Promise.all([
    fixture.startHost({ command: "dev", args: ["--log-format", "json"] }),
    fixture.startHost({ url: still.vhost.url, args: ["--no-watch"] }),
  ]);
  await change(dev, "f", () => {
    Deno.symlinkSync("two", path("next"));
    Deno.renameSync(path("next"), path("functions"));
  });
  assert.equal((await fixture.peer.call("f")).text, "two");
  await change(dev, "added", () => fixture.project.write("two/added.js", says("")), "serving");
  assert.equal((await still.peer.call("f")).text, "one");
  assert.deepEqual(fixed.find({ function: "added" }), []);
});
