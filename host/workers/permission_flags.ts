// A sandbox as the flags of a `deno` command.

import { relative } from "node:path";
import { type List, plus, type Sandbox } from "./permissions.ts";

const PATH_KINDS = ["read", "write", "ffi"];

/**
 * `root` is the worker's working directory. `socket` is the path by which it reaches the host, and
 * is gone once it has.
 */
export function permissionFlags({ rules }: Sandbox, root: string, socket: string): string[] {
  const forSocket: Partial<Record<string, string>> = {
    read: socket,
    write: socket,
    net: `unix:${socket}`,
  };
  const flags = Object.entries(rules).flatMap(([kind, { allow, deny, ignore }]) => {
    const asArguments = (entries: List): List =>
      Array.isArray(entries) && PATH_KINDS.includes(kind) ? avoidCommas(entries, root) : entries;
    return [
      flag(
        `--allow-${kind}`,
        asArguments(forSocket[kind] ? plus(allow, [forSocket[kind]]) : allow),
      ),
      flag(`--deny-${kind}`, asArguments(deny)),
      flag(`--ignore-${kind}`, kind === "read" && asArguments(ignore)),
    ];
  });
  // The environment holds only what was granted, so anything else reads as unset.
  return ["--allow-env", ...flags.filter(Boolean)];
}

/** For `deno info`, which checks remote imports as a worker would. */
export function importFlags({ rules }: Sandbox): string[] {
  const { allow, deny } = rules.import;
  return [flag("--allow-import", allow), flag("--deny-import", deny)].filter(Boolean);
}

/** Leaves out what a listed folder covers, and the project's own path from the rest. */
function avoidCommas(paths: string[], root: string): string[] {
  return paths.flatMap((path) => {
    if (!path.includes(",")) return path;
    return paths.some((folder) => path.startsWith(`${folder}/`)) ? [] : `./${relative(root, path)}`;
  });
}

function flag(name: string, entries: List): string {
  if (entries === true) return name;
  if (!entries || entries.length === 0) return "";
  // Deno 2.9 splits at every comma, even a doubled one.
  const split = entries.find((entry) => entry.includes(","));
  if (split) {
    throw new TypeError(
      `Deno's ${name} cannot take "${split}", since it has a comma. Rename it, or name a folder ` +
        "above it in warren.permissions",
    );
  }
  return `${name}=${entries.join(",")}`;
}
