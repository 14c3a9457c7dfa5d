import type { Overlay } from "../ipc/load.ts";
import type { Sandbox } from "./permissions.ts";

/** One version of one function, and all that it takes to run it. */
export interface Program {
  name: string;
  /** Relative to `root`. */
  file: string;
  url: string;
  /** The project's folder, which is the worker's working directory. */
  root: string;
  sandbox: Sandbox;
  /** Its own code imports node:child_process. */
  spawns: boolean;
  /** What to say when the import of one of these tsconfig.json aliases fails. */
  aliasAdvice: ReadonlyMap<string, string>;
  /** Asked at each start, since the files may have changed since this version was read. */
  locate(): Promise<Location>;
}

export interface Location {
  flags: string[];
  /** Tried next if a worker cannot start with `flags`. */
  fallback?: string[];
  overlay?: Overlay;
}
