// The project's functions as they are on disk, for the commands that do not serve them.

import { relative } from "node:path";
import { Launcher } from "../workers/launcher.ts";
import { conflictsAmong } from "./conflicts.ts";
import { define, type Definition, onlyFile, type Problem, problemOf } from "./definition.ts";
import { groupConflictsAmong } from "./group_conflicts.ts";
import { strayKey } from "./permission_keys.ts";
import type { Project } from "./project.ts";
import { scan } from "./scan.ts";
import { readSource } from "./source.ts";

export type Finding =
  & { name: string; file: string }
  & ({ definition: Definition; problem?: undefined } | {
    definition?: undefined;
    problem: Problem;
  });

/** Loads every function, or the one named `only`. */
export async function loadAll(project: Project, only?: string): Promise<Finding[]> {
  const files = [...scan(project.folder)].filter(([name]) => (only ?? name) === name);
  if (files.length === 0) return [];
  const launcher = new Launcher();
  const findings = await Promise.all(files.map(async ([name, paths]): Promise<Finding> => {
    const file = relative(project.root, paths[0]);
    try {
      const source = await readSource(project, name, onlyFile(project, name, paths), () => {});
      return { name, file, definition: await define(launcher, source) };
    } catch (error) {
      return { name, file, problem: problemOf(project, paths[0], error) };
    }
  }));
  await launcher.close();

  const claimants = findings.map(({ file, definition }) => ({
    file,
    wanted: definition?.settings,
  }));
  const conflicts = conflictsAmong(claimants);
  const misfits = groupConflictsAmong(findings, ({ definition }) => ({ latest: definition }));
  return findings.map((finding, index) => {
    const { name, file } = finding;
    const error = conflicts.get(claimants[index]) ?? misfits.get(finding);
    const path = `${project.root}/${file}`;
    return error ? { name, file, problem: problemOf(project, path, error) } : finding;
  });
}

/** Of two functions that state different types for one exchange, only one could serve. */
export function exchangeConflicts(findings: readonly Finding[]): string[] {
  const typed = findings.flatMap(({ file, definition }) => {
    const exchange = definition?.settings.bindings[0]?.exchange;
    return exchange?.type ? [{ file, ...exchange }] : [];
  });
  return [...Map.groupBy(typed, ({ name }) => name)].flatMap(([name, [first, ...others]]) =>
    others.filter(({ type }) => type !== first.type).map(({ file, type }) =>
      `${file}: config says the exchange "${name}" is ${type}, but ${first.file} says ${first.type}`
    )
  );
}

/** A mistyped name in `permissions` would leave its function with the default ones. */
export function strayPermissions(project: Project, names: readonly string[]): string[] {
  return Object.keys(project.permissions).flatMap((key) => strayKey(key, names) ?? [])
    .map((fault) => `${project.configFile}: warren.permissions ${fault}`);
}
