import { type FunctionModule, functionOf, type SharedFile } from "../config/exports.ts";
import type { FunctionLoad, Load } from "../ipc/load.ts";
import { reportWithheld } from "./withheld.ts";

/** Call once, before any function loads. */
export async function prepare(params: Load): Promise<void> {
  for (const name of params.hidden) Deno.env.delete(name);
  for (const variable of Object.entries(params.late)) Deno.env.set(...variable);
  // Deno keeps both on disk without asking for a permission, so all functions would share them.
  Reflect.deleteProperty(globalThis, "caches");
  Object.defineProperty(globalThis, "localStorage", { get: () => sessionStorage });
  if (params.spawns) (await import("./sync_spawn.ts")).exposeSpawnDenials();
  if (params.overlay) await (await import("./overlay.ts")).applyOverlay(params.overlay);
  reportWithheld(params.withheld);
}

export async function loadFunction({ url, shared }: FunctionLoad): Promise<FunctionModule> {
  const above: SharedFile[] = [];
  // Deno checks the read permission only for an import whose URL it cannot see in the source.
  for (const { file, url } of shared) above.push({ file, namespace: await import(url) });
  return functionOf(await import(url), above);
}
