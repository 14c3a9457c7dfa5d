// The package's lib/: host/ as JavaScript, with the packages that it imports, and types.

import { cpSync } from "node:fs";
import { join } from "node:path";
import { bundle, PUBLIC } from "./bundle.ts";
import { licensesOf } from "./licenses.ts";
import { inTempFolder, run } from "./programs.ts";
import { writeTypes } from "./types.ts";

export function buildLib(checkout: string, lib: string): Promise<void> {
  // A copy gets the node_modules folder that esbuild needs, at the versions in the lock file.
  return inTempFolder(async (stage) => {
    for (const name of ["host", "deno.json", "deno.lock"]) {
      cpSync(join(checkout, name), join(stage, name), { recursive: true });
    }
    const entries = ["main.ts", ...Object.values(PUBLIC)].map((entry) => `host/${entry}`);
    const install = ["install", "--node-modules-dir=auto", "--entrypoint", ...entries];
    await run(Deno.execPath(), install, stage);

    // What is not TypeScript, such as the dashboard, keeps its place.
    cpSync(join(stage, "host"), lib, {
      recursive: true,
      filter: (path) => !path.endsWith(".ts") && hasAssets(path),
    });
    const [bundled, typed] = await Promise.all([bundle(stage, lib), writeTypes(stage, lib)]);
    Deno.writeTextFileSync(join(lib, "LICENSES.txt"), licensesOf([...bundled, ...typed]));

    // For a project that names these files by path, where package.json does not count.
    for (const [name, entry] of Object.entries(PUBLIC)) {
      const file = join(lib, `${name}.js`);
      const types = `// @ts-self-types="./types/${entry.replace(/\.ts$/, ".d.ts")}"\n`;
      Deno.writeTextFileSync(file, types + Deno.readTextFileSync(file));
    }
  });
}

function hasAssets(path: string): boolean {
  if (!Deno.statSync(path).isDirectory) return !path.endsWith(".ts");
  return [...Deno.readDirSync(path)].some(({ name }) => hasAssets(join(path, name)));
}
