import assert from "node:assert/strict";
import { LiveProject } from "../../host/registry/live_project.ts";
import { readProject } from "../../host/registry/project.ts";
import { expand } from "../../host/workers/variables.ts";
import { project } from "../support/project.js";

const denies = (name) => ({ warren: { permissions: { [name]: { net: false } } } });
const follow = ({ root, path }) =>
  new LiveProject(readProject({ root, folder: path("functions") }));
const seenBy = (
  { current },
) => [Object.keys(current.permissions), expand(current.functionVariables, {}).values];

const STARTS = {
  emptied: (files, file) => files.write(file, ""),
  removed: (files, file) => files.remove(file),
};
const SAVES = {
  "deno.json": [denies("after"), [["after"], { KEY: "before" }], [[], { KEY: "before" }]],
  "functions/.env": ["KEY=after!", [["before"], { KEY: "after!" }], [["before"], {}]],
};

for (const [how, start] of Object.entries(STARTS)) {
  for (const [file, [content, saved, cleared]] of Object.entries(SAVES)) {
    Deno.test(`nothing changes while ${file} is ${how} in mid-save`, async () => {
      await using files = await project({
        "deno.json": denies("before"),
        "functions/.env": "KEY=before",
      });
      const live = follow(files);
      start(files, file);
      assert.deepEqual([live.refresh(0), live.refresh(1999)], [false, false]);
      assert.deepEqual(seenBy(live), [["before"], { KEY: "before" }]);

      files.write(file, content);
      assert.ok(live.refresh(1999));
      assert.deepEqual(seenBy(live), saved);

      start(files, file);
      assert.deepEqual([live.refresh(5000), live.refresh(7000)], [false, true]);
      assert.deepEqual(seenBy(live), cleared);
      assert.equal(live.hasChanged, false);
    });
  }
}

Deno.test("an edit between the first reading and the host's start is not missed", async () => {
  await using files = await project({ "deno.json": denies("before") });
  const first = readProject({ root: files.root, folder: files.path("functions") });
  files.write("deno.json", denies("after"));
  const live = new LiveProject(first);
  assert.ok(live.refresh());
  assert.deepEqual(Object.keys(live.current.permissions), ["after"]);
});
