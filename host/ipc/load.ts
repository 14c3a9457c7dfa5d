// What a worker is told in order to load its functions, and what it reports back for each.

import type { Hooks } from "../api/hooks.ts";
import type { BodyMode } from "../api/message.ts";

/** The part of `Settings` that a worker applies. */
export interface Limits {
  body?: BodyMode;
  timeout: number;
  maxBody: number;
}

/** Replaces what Deno would find on disk. */
export interface Overlay {
  /** For each importing module's URL, where each of its specifiers leads. */
  resolutions: Record<string, Record<string, string>>;
  /** The packages and remote modules that the function's own modules import. */
  external: string[];
  /** For a module's URL, the URL to import in its place. A `require` is not affected. */
  aliases: Record<string, string>;
  /** For a module's URL, its JavaScript or JSON, or its WebAssembly in base64. */
  sources: Record<string, { format: "module" | "commonjs" | "json" | "wasm"; source: string }>;
}

/** A `_warren.ts`. `file` is relative to the project. */
export interface SharedModule {
  file: string;
  url: string;
}

export interface FunctionLoad extends Limits {
  name: string;
  url: string;
  /** Outermost first. */
  shared: SharedModule[];
}

export interface Load {
  /** They load in turn. Each gets a response, with its place in this list as the id. */
  functions: FunctionLoad[];
  /** The limit of the whole worker, in bytes. */
  memory: number;
  /** Variables that Deno needed in order to start, and that the function was not granted. */
  hidden: string[];
  /** Variables to set once Deno has started. */
  late: Record<string, string>;
  /** Variables that read as unset for want of a grant. The worker reports a read of one. */
  withheld: string[];
  /** Their own code imports node:child_process. */
  spawns: boolean;
  overlay?: Overlay;
  /** Report the `JsonSchemas` too. */
  describe?: boolean;
  /** A debugger may pause the worker. */
  inspected?: boolean;
}

/** A function's `input` and `output` in JSON Schema, where their library can convert them. */
export interface JsonSchemas {
  input?: Record<string, unknown>;
  output?: Record<string, unknown>;
}

export interface Exports {
  /** As `toPortable` writes it. */
  config: unknown;
  schemas: JsonSchemas;
  hooks: Hooks;
}
