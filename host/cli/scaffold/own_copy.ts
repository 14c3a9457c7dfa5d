// Points a project at the copy of Warren that is running. It is always by path: the name "warren"
// belongs to someone else on the public registries.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import manifest from "../../../deno.json" with { type: "json" };
import { DENO_FLAGS } from "../deno_flags.ts";

const MODULES = {
  "warren": import.meta.resolve("../../mod.ts"),
  "warren/client": import.meta.resolve("../../client/mod.ts"),
  "warren/testing": import.meta.resolve("../../testing/mod.ts"),
};

/** `warren/testing` loads this only when it is used, in a way that `deno info` does not follow. */
const TEST_HOST = import.meta.resolve("../../testing/host.ts");

/** host/ in a checkout, and lib/ in the package. */
const FOLDER = dirname(fileURLToPath(MODULES.warren));
const IS_SOURCE = MODULES.warren.endsWith(".ts");

/** Whether Deno finds this copy in the project's node_modules without being told. */
export function isInstalledIn(root: string): boolean {
  const installed = join(root, "node_modules/warren/lib");
  return existsSync(join(root, "package.json")) && existsSync(installed) &&
    Deno.realPathSync(installed) === Deno.realPathSync(FOLDER);
}

/** The shell command that runs this copy from `root`. */
export function commandFrom(root: string): string {
  const main = quote(join(FOLDER, "main.ts"));
  if (IS_SOURCE) return [denoFrom(root), "run", ...DENO_FLAGS, main].join(" ");
  return isInstalledIn(root) ? "node_modules/.bin/warren" : quote(join(FOLDER, "../bin/warren"));
}

/** Under its bare name, Deno 2.9's tasks would take the binary that npm has linked for a script. */
export function denoFrom(root: string): string {
  const linked = "node_modules/.bin/deno";
  return existsSync(join(root, linked)) ? linked : "deno";
}

/** What the deno.json in `root` needs, for its files to import this copy. */
export async function importSettings(root: string): Promise<Record<string, unknown>> {
  if (isInstalledIn(root)) return {};
  if (!IS_SOURCE) return { imports: MODULES };
  return {
    imports: MODULES,
    scopes: { [new URL(".", MODULES.warren).href]: await packagesOfSource() },
    // Beside a package.json, Deno would look for those packages only in node_modules.
    ...existsSync(join(root, "package.json")) && { nodeModulesDir: "none" },
  };
}

/** The packages that the three modules reach. The bundles have them inside. */
async function packagesOfSource(): Promise<Record<string, string>> {
  const entry = [...Object.values(MODULES), TEST_HOST].map((url) =>
    `import ${JSON.stringify(url)};`
  ).join("");
  const { success, stdout, stderr } = await new Deno.Command(Deno.execPath(), {
    args: [
      "info",
      "--json",
      "--quiet",
      "--config",
      join(FOLDER, "../deno.json"),
      `data:text/javascript,${encodeURIComponent(entry)}`,
    ],
  }).output();
  const decoder = new TextDecoder();
  if (!success) throw new Error(`Warren's own imports are unreadable: ${decoder.decode(stderr)}`);
  const info: { modules: { dependencies?: { specifier: string }[] }[] } = JSON.parse(
    decoder.decode(stdout),
  );
  const names = info.modules.flatMap(({ dependencies = [] }) => dependencies)
    .map(({ specifier }) => specifier);
  return Object.fromEntries(
    Object.entries(manifest.imports).filter(([name]) =>
      names.some((used) => used === name || used.startsWith(`${name}/`))
    ),
  );
}

export function quote(word: string): string {
  return /^[\w@./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
