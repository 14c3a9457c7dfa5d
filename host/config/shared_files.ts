// Finds the `_warren.ts` files that apply to a function.

import { readdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";

/** The extensions that a function's file may have, and so a `_warren.ts` too. */
export const EXTENSION = /\.([cm]?[jt]s|[jt]sx)$/i;

const STEM = "_warren";

/** Also what was surely meant as one: skipping that would skip its check of credentials. */
const LOOKALIKE = /^[_.]+warren$/i;

/**
 * The paths of the shared files of the function at `path`, outermost first. `folder` is the
 * functions folder. Throws if one is misnamed, or if a folder has two.
 */
export function sharedFilesOf(folder: string, path: string): string[] {
  return foldersAbove(folder, path).flatMap((above) => {
    const names = sharedNamesIn(above);
    const shown = (name: string): string => relative(dirname(folder), join(above, name));
    const misnamed = names.find((name) => name.replace(EXTENSION, "") !== STEM);
    if (misnamed) {
      throw new TypeError(
        `${shown(misnamed)} must be named ${STEM}${misnamed.match(EXTENSION)![0]}`,
      );
    }
    if (names.length > 1) {
      throw new TypeError(`${names.map(shown).join(" and ")} are in one folder. Keep one of them`);
    }
    return names.map((name) => join(above, name));
  });
}

/** From the functions folder down to the one that holds `path`. */
export function foldersAbove(folder: string, path: string): string[] {
  const steps = relative(folder, dirname(path)).split("/").filter(Boolean);
  if (steps[0] === "..") throw new TypeError(`${path} is not under ${folder}`);
  return [folder, ...steps.map((_, last) => join(folder, ...steps.slice(0, last + 1)))];
}

/** The names in one folder that are a shared file's, or look like it. */
export function sharedNamesIn(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => EXTENSION.test(name) && LOOKALIKE.test(name.replace(EXTENSION, ""))).sort();
}
