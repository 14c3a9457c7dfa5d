// `deno task pack [DIR]` writes the npm tarball into dist/, or into DIR.

import { cpSync, existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildLib } from "./lib.ts";
import { inTempFolder, run } from "./programs.ts";

const CHECKOUT = resolve(import.meta.dirname!, "..");

/** `dev` starts its container from compose.yaml. */
const AS_THEY_ARE = ["bin", "compose.yaml", "README.md", "CHANGELOG.md", "LICENSE"];

const read = (file: string) => JSON.parse(Deno.readTextFileSync(join(CHECKOUT, file)));
// Only an install from git has something to build.
const { scripts: _scripts, files: _files, ...manifest } = read("package.json");
if (manifest.version !== read("deno.json").version) {
  throw new Error(`package.json has the version ${manifest.version}, and deno.json has another`);
}

const folder = resolve(Deno.args[0] ?? join(CHECKOUT, "dist"));
const tarball = join(folder, `${manifest.name}-${manifest.version}.tgz`);

await inTempFolder(async (temp) => {
  const root = join(temp, "package");
  await buildLib(CHECKOUT, join(root, "lib"));
  for (const name of AS_THEY_ARE.filter((name) => existsSync(join(CHECKOUT, name)))) {
    cpSync(join(CHECKOUT, name), join(root, name), { recursive: true });
  }
  Deno.writeTextFileSync(join(root, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  Deno.mkdirSync(folder, { recursive: true });
  await run("tar", ["-czf", tarball, "package"], temp);
});
console.log(tarball);
