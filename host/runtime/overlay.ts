// Imported only by a worker that needs it, since node:module costs 3 MB.

import { registerHooks } from "node:module";
import type { Overlay } from "../ipc/load.ts";

/** Makes Deno resolve and load modules as the host says, in place of what it would find on disk. */
export async function applyOverlay(overlay: Overlay): Promise<void> {
  const { resolutions, external, aliases, sources } = overlay;
  // Deno prepares only the packages that it sees in a module which it has read itself. So import
  // a module that names them all, and runs none.
  const mentions = external.map((url) => `() => import(${JSON.stringify(url)});`);
  await import(`data:text/javascript,${encodeURIComponent(mentions.join("\n"))}`);
  registerHooks({
    resolve(specifier, context, next) {
      const pinned = resolutions[context.parentURL ?? ""]?.[specifier];
      if (context.conditions.includes("require")) {
        // Node's search for the file would need permission to read its whole folder.
        return pinned ? { url: pinned, shortCircuit: true } : next(specifier, context);
      }
      const found = next(pinned ?? specifier, context);
      return found.url in aliases ? { url: aliases[found.url], shortCircuit: true } : found;
    },
    load(url, context, next) {
      const kept = sources[url];
      if (kept?.format === "wasm") {
        return next(`data:application/wasm;base64,${kept.source}`, context);
      }
      if (kept) return { ...kept, shortCircuit: true };
      // Once there is a hook, Deno runs a JSON file that is `require`d as JavaScript.
      const required = url.endsWith(".json") && context.conditions.includes("require");
      return required ? { ...next(url, context), format: "json" } : next(url, context);
    },
  });
}
