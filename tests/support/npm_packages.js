// Packages that only tests use. In deno.json, every example's worker would have to read about them.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { run } from "./programs.js";
import { CHECKOUT } from "./project.js";

const { imports } = JSON.parse(Deno.readTextFileSync(join(CHECKOUT, "deno.json")));
const shared = (name) => [name, imports[name].split("@").at(-1)];

/** Packages that functions commonly use, and that each need something of the sandbox. */
export const COMMON_PACKAGES = {
  "@aws-sdk/client-s3": "3.1199.0",
  "fast-glob": "3.3.3",
  "pino": "10.4.0",
  "sharp": "0.35.6",
};

const MANIFEST = JSON.stringify({
  private: true,
  dependencies: {
    ...COMMON_PACKAGES,
    "@jridgewell/trace-mapping": "0.3.31",
    "chrome-remote-interface": "0.34.0",
    "@asyncapi/parser": "3.6.6",
    "@nestjs/common": "12.7.2",
    "@nestjs/core": "12.7.0",
    "@nestjs/microservices": "12.6.3",
    "amqp-connection-manager": "5.0.0",
    "esbuild": "0.28.2",
    "reflect-metadata": "0.2.2",
    "rxjs": "7.8.2",
    ...Object.fromEntries(
      ["amqplib", "@logtape/logtape", "@opentelemetry/api", "p-limit"].map(shared),
    ),
  },
});

/** A `node_modules` folder with those packages, installed on first use, outside the checkout. */
export async function npmPackages() {
  const cache = join(Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache"), "warren");
  const folder = join(
    cache,
    `npm-${createHash("sha256").update(MANIFEST).digest("hex").slice(0, 12)}`,
  );
  if (!existsSync(folder)) {
    Deno.mkdirSync(cache, { recursive: true });
    const cwd = Deno.makeTempDirSync({ dir: cache, prefix: "npm-partial-" });
    try {
      Deno.writeTextFileSync(join(cwd, "package.json"), MANIFEST);
      await run("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd });
      Deno.renameSync(cwd, folder);
    } catch (error) {
      Deno.removeSync(cwd, { recursive: true });
      // Another test file may have been faster.
      if (!existsSync(folder)) throw error;
    }
  }
  return join(folder, "node_modules");
}

/** Makes `folder` in `project` a Node project that can import those packages. Returns its path. */
export async function nodeProject(project, folder) {
  const exports = { "./client": "./client.js" };
  project.write(`${folder}/package.json`, { name: "warren", type: "module", exports });
  Deno.symlinkSync(await npmPackages(), project.path(`${folder}/node_modules`));
  return project.path(folder);
}

/** The same, where `warren/client` is the checkout's client without its types. */
export async function nodeProjectWithClient(project, folder) {
  const cwd = await nodeProject(project, folder);
  await run("node", [
    ...["node_modules/esbuild/bin/esbuild", join(CHECKOUT, "host/client/mod.ts"), "--bundle"],
    ...["--platform=node", "--format=esm", "--packages=external", "--outfile=client.js"],
  ], { cwd });
  return cwd;
}
