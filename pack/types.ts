import { basename, dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { PUBLIC } from "./bundle.ts";
import { run } from "./programs.ts";

const IMPORT = /^(?!\s*(?:\/?\*|\/\/))(.*?(?:\bfrom |\bimport\(|^import ))"([^"]+)"/gm;

/**
 * Writes into lib/types/ the declarations that the public modules reach, so that they need no other
 * package. Returns the paths of those that were copied from one.
 */
export async function writeTypes(stage: string, lib: string): Promise<string[]> {
  const entries = Object.values(PUBLIC).map((entry) => `host/${entry}`);
  const emitted = join(stage, "emitted");
  const flags = ["--declaration", "--outdir", emitted];
  await run(Deno.execPath(), ["transpile", ...flags, ...entries], stage);

  const declarationOf = (root: string, module: string): string =>
    join(root, relative(join(stage, "host"), module).replace(/\.ts$/, ".d.ts"));
  const types = join(lib, "types");
  const copied: string[] = [];
  const reached = new Set(entries.map((entry) => join(stage, entry)));
  for (const module of reached) {
    const file = declarationOf(types, module);
    const follow = (name: string): string => {
      if (/^(\.|file:)/.test(name)) {
        const to = name.startsWith(".") ? resolve(dirname(module), name) : fileURLToPath(name);
        reached.add(to);
        return declarationOf(types, to);
      }
      const [original, copy] = [typesOf(stage, name), join(types, "vendor", `${name}.d.ts`)];
      writeDeclaration(copy, Deno.readTextFileSync(original));
      copied.push(original);
      return copy;
    };
    const text = Deno.readTextFileSync(declarationOf(join(emitted, "host"), module))
      .replace(/^\/\/\/ <amd-module.*\n/m, "")
      .replace(IMPORT, (whole, before, name) => {
        if (name.startsWith("node:")) return whole;
        const path = relative(dirname(file), follow(name)).replace(/\.d\.ts$/, ".js");
        return `${before}"${path.replace(/^(?!\.)/, "./")}"`;
      });
    writeDeclaration(file, text);
  }
  return copied;
}

/** tsc finds x.d.ts by the name x.js. Outside node_modules, Deno needs an x.js to say so. */
function writeDeclaration(file: string, text: string): void {
  Deno.mkdirSync(dirname(file), { recursive: true });
  Deno.writeTextFileSync(file, text);
  const pointer = `// @ts-self-types="./${basename(file)}"\n`;
  Deno.writeTextFileSync(file.replace(/\.d\.ts$/, ".js"), pointer);
}

function typesOf(stage: string, name: string): string {
  const folder = join(stage, "node_modules", name);
  const { types } = JSON.parse(Deno.readTextFileSync(join(folder, "package.json")));
  const file = types && join(folder, types);
  if (file && Deno.readTextFileSync(file).search(IMPORT) === -1) return file;
  throw new Error(`The public types reach "${name}", whose own types are not one file to copy`);
}
