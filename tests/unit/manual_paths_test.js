import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../support/project.js";

Deno.test("every source file that the contributors' pages name exists", () => {
  const paths = ["architecture", "development"].flatMap((page) => {
    const text = Deno.readTextFileSync(join(CHECKOUT, `docs/${page}.md`));
    return [...text.matchAll(/`(\w+\/[\w/]+\.[jt]s)`/g)].map(([, path]) => path);
  });
  assert.ok(paths.includes("dispatch/decide.ts"));
  const exists = (path) => ["", "host"].some((base) => existsSync(join(CHECKOUT, base, path)));
  assert.deepEqual(paths.filter((path) => !exists(path)), []);
});
