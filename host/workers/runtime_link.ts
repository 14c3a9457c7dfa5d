// Links the compiled modules of a worker's runtime. Deno takes as long to find and load a module as
// to run it, so those that every worker needs become one. A bundler would do that too, but Deno's
// and the usual ones are native programs, which a host would have to download as it starts.

import { dirname, join, relative } from "node:path";
import { type Identifier, type ImportSpecifier, type Node, parse } from "acorn";

/** Both are in one folder, so that `import.meta.url` and the entry's neighbours keep their places. */
const ENTRY = "runtime/main.ts";
const CORE = "runtime/core.ts";

/** What `deno transpile` writes for an import or export from a file, and for `import()` of one. */
const STATIC_IMPORT = /\b(from |import )"(\.[^"]+\.ts)"/g;
const DYNAMIC_IMPORT = /\bimport\("(\.[^"]+)"\)/g;

/** As `.js`, a package.json above the cache could make it CommonJS. */
function linkedName(file: string): string {
  return file.replace(/\.ts$/, ".mjs");
}

/**
 * Takes the JavaScript of each source file, and gives that of each file to write. `outside` has the
 * URL of each file that is to be imported from where it is.
 */
export function link(
  compiled: ReadonlyMap<string, string>,
  outside: ReadonlyMap<string, string>,
): Map<string, string> {
  /** How the module at `place` names what `file` names as `specifier`. */
  const linkTo = (specifier: string, file: string, place: string): string => {
    if (!specifier.startsWith(".")) return JSON.stringify(specifier);
    const target = join(dirname(file), specifier);
    return JSON.stringify(
      outside.get(target) ?? `./${relative(dirname(place), linkedName(target))}`,
    );
  };
  // Deno reads a module before it is needed, if it can see its name in the source.
  const withLazyImports = (file: string, place: string): string =>
    compiled.get(file)!
      .replace(DYNAMIC_IMPORT, (_, name) => `import(String(${linkTo(name, file, place)}))`);

  const linked = new Map<string, string>();
  for (const file of compiled.keys()) {
    const code = withLazyImports(file, file);
    linked.set(
      file,
      code.replace(STATIC_IMPORT, (_, start, name) => start + linkTo(name, file, file)),
    );
  }

  // In the core, each module is an object of its exports, which follows those that it imports.
  const core: string[] = [];
  const objects = new Map<string, string>();
  const objectFor = (specifier: string, from: string): string => {
    const url = linkTo(specifier, from, CORE);
    if (objects.has(url)) return objects.get(url)!;
    const [file, object] = [join(dirname(from), specifier), `$${objects.size}`];
    objects.set(url, object);
    if (!compiled.has(file) || outside.has(file)) {
      core.push(`import * as ${object} from ${url}; export { ${object} };`);
      return object;
    }
    const { body, exports } = unwrap(withLazyImports(file, CORE), (name) => objectFor(name, file));
    const members = [...exports].map((member) => member.join(": "));
    core.push(`export const ${object} = (() => {\n${body}\nreturn { ${members} };\n})();`);
    // Its file stays, for the modules that are imported on demand.
    const coreUrl = linkTo(`./${CORE}`, "", file);
    const names = [...exports.keys()];
    linked.set(
      file,
      `import { ${object} } from ${coreUrl}; export const { ${names} } = ${object};`,
    );
    return object;
  };
  // The entry awaits for as long as the worker lives, so nothing could import it.
  const { body } = unwrap(withLazyImports(ENTRY, ENTRY), (name) => objectFor(name, ENTRY));
  linked.set(ENTRY, `import { ${[...objects.values()]} } from "./core.mjs";\n${body}`);
  linked.set(CORE, core.join("\n"));
  return new Map([...linked].map(([file, code]) => [linkedName(file), code]));
}

/** A module as plain statements, and the expression for each of its exports. */
function unwrap(
  code: string,
  objectFor: (specifier: string) => string,
): { body: string; exports: Map<string, string> } {
  const exports = new Map<string, string>();
  const nameOf = (node: Node): string => (node as Identifier).name;
  const statements = parse(code, { ecmaVersion: "latest", sourceType: "module" }).body.map(
    (node) => {
      if (node.type === "ImportDeclaration") {
        const object = objectFor(String(node.source.value));
        return node.specifiers.map((one) => {
          const { imported } = one as Partial<ImportSpecifier>;
          if (one.type === "ImportDefaultSpecifier") {
            throw new Error("A default import is not linked");
          }
          return `const ${one.local.name} = ${
            imported ? `${object}.${nameOf(imported)}` : object
          };`;
        }).join(" ");
      }
      if (/^Export(All|Default)/.test(node.type)) throw new Error("Only named exports are linked");
      if (node.type !== "ExportNamedDeclaration") return code.slice(node.start, node.end);
      const { declaration, specifiers, source } = node;
      const owner = source ? `${objectFor(String(source.value))}.` : "";
      for (const { exported, local } of specifiers) {
        exports.set(
          nameOf(exported),
          owner + nameOf(local),
        );
      }
      if (!declaration) return "";
      const isVariable = declaration.type === "VariableDeclaration";
      if (isVariable && declaration.kind !== "const") throw new Error("An export may not change");
      for (const { id } of isVariable ? declaration.declarations : [declaration]) {
        exports.set(nameOf(id), nameOf(id));
      }
      return code.slice(declaration.start, declaration.end);
    },
  );
  return { body: statements.join("\n"), exports };
}
