import { join } from "node:path";
import { EXTENSION, sharedNamesIn } from "../config/shared_files.ts";

const SKIPPED_NAME = /^[_.]|^node_modules$/;
const SKIPPED_FILE = /(\.d\.[cm]?ts|([_.]test|\.spec)\.[^.]+)$/i;

/** Each function's name, with its files. More than one file is a mistake for the caller to report. */
export function scan(folder: string): Map<string, string[]> {
  const found = new Map<string, string[]>();
  const walk = (directory: string, prefix: string, above: string[]): void => {
    const real = Deno.realPathSync(directory);
    if (above.includes(real)) return;
    for (const entry of Deno.readDirSync(directory)) {
      if (SKIPPED_NAME.test(entry.name)) continue;
      const path = join(directory, entry.name);
      unlessGone(() => {
        const { isDirectory, isFile } = entry.isSymlink ? Deno.statSync(path) : entry;
        if (isDirectory) return walk(path, `${prefix}${entry.name}.`, [...above, real]);
        if (!isFile || !EXTENSION.test(entry.name) || SKIPPED_FILE.test(entry.name)) return;
        const name = (prefix + entry.name.replace(EXTENSION, "")).normalize();
        found.set(name, [...found.get(name) ?? [], path].sort());
      });
    }
  };
  unlessGone(() => walk(folder, "", []));
  return new Map([...found].sort(([a], [b]) => a < b ? -1 : 1));
}

/** Changes whenever the file does, however it was saved. */
export function stampOf(path: string): string {
  try {
    const { ino, size, mtime, ctime } = Deno.statSync(path);
    return `${ino} ${size} ${mtime?.getTime()} ${ctime?.getTime()}`;
  } catch {
    return "";
  }
}

/** As `stampOf`. For a path that ends in "/", it changes when a `_warren.ts` comes or goes there. */
export function watchedStampOf(path: string): string {
  if (!path.endsWith("/")) return stampOf(path);
  try {
    return sharedNamesIn(path).join();
  } catch {
    return "unreadable";
  }
}

/** `time` is by `Date.now()`. A file from the future, on a drive with its own clock, is not new. */
export function changedSince(path: string, time: number): boolean {
  const changed = unlessGone(() => Deno.statSync(path).ctime?.getTime()) ?? 0;
  return changed >= time && changed <= Date.now();
}

/** Where `path` leads through its links, or undefined if it cannot be followed. */
export function realOf(path: string): string | undefined {
  try {
    return Deno.realPathSync(path);
  } catch {
    return undefined;
  }
}

/** A file's bytes, or undefined if there is no such file. */
export function readIfThere(path: string): Uint8Array | undefined {
  return unlessGone(() => Deno.readFileSync(path));
}

function unlessGone<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    const { NotFound, NotADirectory, IsADirectory, FilesystemLoop } = Deno.errors;
    const kinds = [NotFound, NotADirectory, IsADirectory, FilesystemLoop];
    if (!kinds.some((kind) => error instanceof kind)) throw error;
  }
}
