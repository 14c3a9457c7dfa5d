// Builds lib/ inside the package named on the command line, for an install from git.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildLib } from "./lib.ts";
import { inTempFolder } from "./programs.ts";

const [root] = Deno.args;
const lib = join(root, "lib");

// Renamed into place, so that an interrupted build does not pass for a whole one.
await inTempFolder(async (temp) => {
  await buildLib(root, join(temp, "lib"));
  await Deno.rename(join(temp, "lib"), lib).catch((error) => {
    // Another first command may have been faster.
    if (!existsSync(lib)) throw error;
  });
}, root);
