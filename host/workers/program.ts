import type { Limits, Overlay, SharedModule } from "../ipc/load.ts";
import type { Sandbox } from "./permissions.ts";

/** One version of one function, and all that it takes to run it. */
export interface Program {
  name: string;
  /** Relative to `root`. */
  file: string;
  url: string;
  /** Its `_warren.ts` files, outermost first. */
  shared: SharedModule[];
  /** The project's folder, which is the worker's working directory. */
  root: string;
  sandbox: Sandbox;
  /** For each kind of permission, a hash of what it is granted besides reading its own code. */
  grants: Record<string, string>;
  /** For the path of each local module, a hash of its text and of where its imports lead. */
  modules: ReadonlyMap<string, string>;
  /** Its own code imports node:child_process. */
  spawns: boolean;
  /** What to say when the import of one of these tsconfig.json aliases fails. */
  aliasAdvice: ReadonlyMap<string, string>;
  /** The npm package that a native library belongs to, if any. */
  packageOf(path: string): string | undefined;
  /** Asked at each start, since the files may have changed since this version was read. */
  locate(): Promise<Location>;
}

export interface Location {
  flags: string[];
  /**
   * Set if deno.json or package.json has changed since. Imports then follow `importMap`, and these
   * flags are tried next if a worker cannot start with `flags`.
   */
  fallback?: string[];
  importMap: { imports: Record<string, string>; scopes: Overlay["resolutions"] };
  overlay: Overlay;
}

/** A function as a worker loads it. */
export interface Loadable {
  readonly program: Program;
  readonly settings: Limits & { memory: number; group?: string; http?: object };
}
