import { dirname, relative } from "node:path";
import { print } from "../terminal.ts";

/** A link that leads nowhere counts too. */
export function isTaken(path: string): boolean {
  try {
    return Boolean(Deno.lstatSync(path));
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return false;
    throw error;
  }
}

/** Throws rather than overwrite. */
export function create(path: string, text: string): void {
  Deno.mkdirSync(dirname(path), { recursive: true });
  Deno.writeTextFileSync(path, text, { createNew: true });
  report("Wrote", path);
}

export function report(verb: string, path: string): void {
  print(`${verb} ${relative(Deno.cwd(), path)}`);
}
