// The files that no function may touch. Deno checks a path as it is written, without following its
// links, so every other name that a function could come across has to be denied too.

import { basename, dirname, join, relative } from "node:path";
import type { Place } from "./project.ts";
import { realOf } from "./scan.ts";

export function secretsOf({ root, folder }: Place): string[] {
  const named = [join(root, ".warren"), ...envFilesIn(root), ...envFilesIn(folder)];
  // Where each is or would be, and where it leads if it is a link itself.
  const places = named.map((path) => join(realOf(dirname(path)) ?? dirname(path), basename(path)));
  const real = [...places, ...places.flatMap((path) => realOf(path) ?? [])];
  // It shows the host's environment and folder. Deno guards it against reads, but not imports.
  real.push("/proc");
  const aliases = linksUnder(folder, new Set()).flatMap(([link, target]) =>
    real.flatMap((secret) => {
      if (isWithin(target, secret)) return [link];
      return isWithin(secret, target) ? [join(link, relative(target, secret))] : [];
    })
  );
  return [...new Set([...named, ...real, ...aliases])].sort();
}

/** `.env`, with the likes of .env.production and the .env~ that an editor leaves, but no module. */
function envFilesIn(directory: string): string[] {
  const others = entriesOf(directory).map(({ name }) => name)
    .filter((name) => /^\.env[.~][\w.~-]*(?<!\.json|\.[cm]?[jt]s)$/.test(name));
  return [".env", ...others].map((name) => join(directory, name));
}

/** Each symbolic link with where it leads, in `directory` and in the folders that it links to. */
function linksUnder(directory: string, seen: Set<string>): [link: string, target: string][] {
  const real = realOf(directory);
  if (!real || seen.has(real)) return [];
  seen.add(real);
  return entriesOf(directory).flatMap(({ name, isSymlink, isDirectory }) => {
    const path = join(directory, name);
    const target = isSymlink ? realOf(path) : undefined;
    if (!target) return isDirectory && name !== "node_modules" ? linksUnder(path, seen) : [];
    // A link to a folder above could lead through the whole disk.
    return [[path, target], ...isWithin(real, target) ? [] : linksUnder(path, seen)];
  });
}

function isWithin(path: string, folder: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

/** What the host cannot list, a worker cannot either. */
function entriesOf(directory: string): Deno.DirEntry[] {
  try {
    return [...Deno.readDirSync(directory)];
  } catch {
    return [];
  }
}
