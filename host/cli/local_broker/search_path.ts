import { statSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Finds an executable in `preferred`, then on the PATH. */
export function which(name: string, preferred: string[] = []): string | undefined {
  const path = Deno.env.get("PATH")?.split(delimiter) ?? [];
  return [...preferred, ...path].filter(Boolean).map((folder) => join(folder, name))
    .find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    const info = statSync(file);
    return info.isFile() && (info.mode & 0o111) !== 0;
  } catch {
    return false;
  }
}
