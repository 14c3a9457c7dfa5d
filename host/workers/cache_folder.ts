import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

/**
 * Where the code that workers start with is kept, for all of this user's hosts. Undefined without a
 * home, or if the path has a comma, which Deno's permission flags cannot take.
 */
export function cacheFolder(): string | undefined {
  // The XDG specification says to ignore a relative path.
  const base = [Deno.env.get("XDG_CACHE_HOME") ?? "", join(homedir() ?? "", ".cache")]
    .find((path) => isAbsolute(path));
  return base && !base.includes(",") ? join(base, "warren") : undefined;
}

export function isInCache(path: string): boolean {
  const cache = cacheFolder();
  return !!cache && `${path}/`.startsWith(`${cache}/`);
}
