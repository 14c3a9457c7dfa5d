import { currentFunction } from "./async_context.ts";
import { writeMarked } from "./log.ts";

/**
 * Tells the host when the function reads one of `names`, which are set for the host and not granted.
 * They read as unset, so nothing else would show that the function fell back on a default.
 */
export function reportWithheld(names: readonly string[]): void {
  const unreported = new Set(names);
  // `process.env` reads through `Deno.env.get`.
  for (const method of ["get", "has"] as const) {
    const read = Deno.env[method];
    const watched = (name: string): unknown => {
      const value = read(name);
      if (!value && unreported.delete(name)) {
        writeMarked(JSON.stringify({ withheld: name, from: currentFunction() }));
      }
      return value;
    };
    Object.assign(Deno.env, { [method]: watched });
  }
}
