import { cpSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative } from "node:path";
// In deno.json, its many platform packages would be in the lock file that each worker reads.
// deno-lint-ignore no-import-prefix
import * as esbuild from "npm:esbuild@0.28.2";

/** By the name of its file in lib/, each module of host/ that users import. */
export const PUBLIC = { mod: "mod.ts", client: "client/mod.ts", testing: "testing/mod.ts" };

/** These share their chunks, so that a function and its worker agree on `instanceof CallError`. */
const SHARED = { ...PUBLIC, runtime: "runtime/main.ts", test_host: "testing/host.ts" };

/** Writes every bundle straight into `lib`, and returns the paths of all that went into them. */
export async function bundle(stage: string, lib: string): Promise<string[]> {
  const host = join(stage, "host");
  const build = async (entries: Record<string, string>, target: string, chunk: string) => {
    const { metafile } = await esbuild.build({
      entryPoints: Object.entries(entries).map(([out, file]) => ({ in: join(host, file), out })),
      absWorkingDir: stage,
      outdir: lib,
      chunkNames: `${chunk}-[hash]`,
      metafile: true,
      bundle: true,
      splitting: true,
      format: "esm",
      platform: "node",
      target,
      // jsonc-parser's `main` hides its requires from a bundler.
      mainFields: ["module", "main"],
      logLevel: "error",
      plugins: [requiredBuiltins, ownPlaces(host, lib)],
    });
    return Object.keys(metafile.inputs).map((input) => join(stage, input));
  };
  try {
    // Apart, or each of the host's commands would cut the worker's code into more files.
    const builds = [
      build(SHARED, "node20", "shared"),
      build({ main: "main.ts" }, "esnext", "host"),
    ];
    return (await Promise.all(builds)).flat();
  } finally {
    await esbuild.stop();
  }
}

/** An ES module has no `require`, and `createRequire` in every file would cost a worker 3 MB. */
const requiredBuiltins: esbuild.Plugin = {
  name: "required-builtins",
  setup(build) {
    build.onResolve(
      { filter: /^[\w:/]+$/ },
      ({ path, kind }) =>
        kind === "require-call" && isBuiltin(path)
          ? { path: path.replace(/^node:/, ""), namespace: "builtin" }
          : undefined,
    );
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `import builtin from "node:${path}"; module.exports = builtin;`,
    }));
  },
};

/** Keeps `import.meta` true: to each module, lib/ stands where host/ stood. */
function ownPlaces(host: string, lib: string): esbuild.Plugin {
  const inLib = (path: string): string => `new URL(${JSON.stringify(path)}, import.meta.url)`;
  const RESOLVE = /import\.meta\.resolve\("([^"]+)"\)/g;
  return {
    name: "own-places",
    setup(build) {
      /** A module of host/ leads to its bundle, and a package's file to a copy. */
      const placeOf = async (name: string, resolveDir: string): Promise<string> => {
        const { path } = await build.resolve(name, { kind: "import-statement", resolveDir });
        const [out] = Object.entries(SHARED).find(([, file]) => join(host, file) === path) ?? [];
        if (out) return `${out}.js`;
        if (!path.includes("/node_modules/")) {
          throw new Error(`import.meta.resolve("${name}") must lead to a bundle or into a package`);
        }
        const copy = `vendor/${name}.js`;
        cpSync(path, join(lib, copy));
        return copy;
      };

      build.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        const source = await Deno.readTextFile(path);
        if (!path.startsWith(host) || !source.includes("import.meta")) return;
        const own = relative(host, path);
        let contents = source
          .replaceAll("import.meta.url", () => `${inLib(own)}.href`)
          .replaceAll("import.meta.dirname", () => `(import.meta.dirname + "/${dirname(own)}")`);
        for (const [call, name] of source.matchAll(RESOLVE)) {
          const place = await placeOf(name, dirname(path));
          contents = contents.replaceAll(call, () => `${inLib(place)}.href`);
        }
        const [unknown] = contents.match(/import\.meta\.(?!url|dirname)\w+/) ?? [];
        if (unknown) throw new Error(`host/${own}: this use of ${unknown} cannot be bundled`);
        return { contents, loader: "ts" };
      });
    },
  };
}
