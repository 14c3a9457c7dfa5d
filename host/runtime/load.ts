import type { Load, Overlay } from "../contract/frames.ts";
import type { FunctionModule } from "./invoke.ts";

const MEDIA_TYPES: Record<string, string | undefined> = {
  ts: "application/typescript",
  mts: "application/typescript",
  tsx: "text/tsx",
  jsx: "text/jsx",
  wasm: "application/wasm",
};

export async function loadFunction({ url, hidden, late, overlay }: Load): Promise<FunctionModule> {
  for (const name of hidden) Deno.env.delete(name);
  for (const variable of Object.entries(late)) Deno.env.set(...variable);
  // Deno keeps these on disk with no permission, where all of a project's functions share them.
  Reflect.deleteProperty(globalThis, "caches");
  Object.defineProperty(globalThis, "localStorage", { get: () => sessionStorage });
  if (overlay) await lay(overlay);
  // An import that Deno cannot see ahead is the kind that it checks against the read permission.
  const module = await import(url);
  if (typeof module.default !== "function") {
    const found = module.default === undefined ? "there is none" : `got ${typeof module.default}`;
    throw `The default export must be a function, as in "export default (input) => ..."; ${found}`;
  }
  const misspelt = Object.keys(module).find((name) => name !== "config" && /^config$/i.test(name));
  if (misspelt && !("config" in module)) throw `The export "${misspelt}" must be named "config"`;
  return module;
}

async function lay({ resolutions, sources }: Overlay): Promise<void> {
  // Loaded only now, since it costs a worker 3 MB.
  const { registerHooks } = await import("node:module");
  registerHooks({
    resolve: (specifier, context, next) =>
      next(resolutions[context.parentURL ?? ""]?.[specifier] ?? specifier, context),
    load(url, context, next) {
      const source = sources[url];
      if (source === undefined) {
        // Once there is a hook, Deno runs a JSON file that is `require`d as JavaScript.
        const required = url.endsWith(".json") && context.conditions.includes("require");
        return required ? { ...next(url, context), format: "json" } : next(url, context);
      }
      const extension = url.slice(url.lastIndexOf(".") + 1).toLowerCase();
      if (extension === "json") {
        const text = new TextDecoder().decode(Uint8Array.fromBase64(source));
        return { format: "json", source: text, shortCircuit: true };
      }
      // Deno compiles what it loads from a data URL, but not the source that a hook returns.
      return next(`data:${MEDIA_TYPES[extension] ?? "text/javascript"};base64,${source}`, context);
    },
  });
}
