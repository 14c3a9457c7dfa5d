import type { Load } from "../ipc/load.ts";
import { functionOf } from "./exports.ts";
import type { FunctionModule } from "./invoke.ts";
import { applyOverlay } from "./overlay.ts";
import { exposeSpawnDenials } from "./sync_spawn.ts";
import { reportWithheld } from "./withheld.ts";

export async function loadFunction(order: Load): Promise<FunctionModule> {
  for (const name of order.hidden) Deno.env.delete(name);
  for (const variable of Object.entries(order.late)) Deno.env.set(...variable);
  // Deno keeps these on disk with no permission, where all of a project's functions share them.
  Reflect.deleteProperty(globalThis, "caches");
  Object.defineProperty(globalThis, "localStorage", { get: () => sessionStorage });
  if (order.overlay) await applyOverlay(order.overlay);
  if (order.spawns) exposeSpawnDenials();
  reportWithheld(order.withheld);
  // An import that Deno cannot see ahead is the kind that it checks against the read permission.
  return functionOf(await import(order.url));
}
