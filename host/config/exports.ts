// From what a function's file exports, and the `_warren.ts` files above it, to one function.

import type { Config } from "../api/config.ts";
import type { Context } from "../api/context.ts";
import type { Hooks, Middleware, OnFailure, OnStop } from "../api/hooks.ts";
import { isRecord } from "../message/table.ts";

export type Handler = (input: unknown, context: Context) => unknown;

export interface FunctionModule {
  /** One handler, or one for each type of message. */
  default: Handler | Record<string, Handler>;
  /** With the shared defaults. The host has checked it by the time that a call comes. */
  config?: Config;
  /** Outermost first. */
  middleware: Middleware[];
  /** Innermost first, as is `onStop`. */
  onFailure: OnFailure[];
  onStop: OnStop[];
}

/** A `_warren.ts`: its name for errors, and what importing it gives. */
export interface SharedFile {
  file: string;
  namespace: object;
}

const HOOKS = ["middleware", "onFailure", "onStop"] as const;

/** Each of these identifies one function, so two could not share it. */
const OWN_KEYS = ["queue", "routingKey", "http", "schedule"];

/** `namespace` is what an import gives, of an ES module or CommonJS. `shared` is outermost first. */
export function functionOf(namespace: object, shared: readonly SharedFile[] = []): FunctionModule {
  const own = exportsOf(namespace, "");
  const layers = [...shared.map(sharedExportsOf), own];
  const hooks = <Hook>(name: typeof HOOKS[number]): Hook[] =>
    layers.map((layer) => layer[name]).filter((hook) => typeof hook === "function") as Hook[];
  const module: FunctionModule = {
    default: handlersIn(own),
    config: layers.map(({ config }) => config).reduce(withDefaults) as Config | undefined,
    middleware: hooks<Middleware>("middleware"),
    onFailure: hooks<OnFailure>("onFailure").reverse(),
    onStop: hooks<OnStop>("onStop").reverse(),
  };
  if (typeof module.default !== "function" && module.config?.batch) {
    throw new TypeError("config.batch needs one function, since a batch can mix types of message");
  }
  return module;
}

export function hooksOf({ onFailure, onStop }: FunctionModule): Hooks {
  return { onFailure: onFailure.length > 0, onStop: onStop.length > 0 };
}

type Exported = Record<string, unknown>;

/** `prefix` starts each error. */
function exportsOf(namespace: object, prefix: string): Exported {
  const exported = Object(Reflect.get(namespace, "module.exports") ?? namespace);
  for (const name of ["config", ...HOOKS]) {
    if (name in exported) continue;
    const misspelt = Object.keys(exported).find((key) => key.toLowerCase() === name.toLowerCase());
    if (misspelt) throw new TypeError(`${prefix}The export "${misspelt}" must be named "${name}"`);
  }
  for (const name of HOOKS) {
    const hook = exported[name];
    if (hook === undefined || typeof hook === "function") continue;
    const found = Array.isArray(hook) ? "an array" : hook === null ? "null" : typeof hook;
    throw new TypeError(`${prefix}The export "${name}" must be a function; got ${found}`);
  }
  return exported;
}

function sharedExportsOf({ file, namespace }: SharedFile): Exported {
  const exported = exportsOf(namespace, `${file}: `);
  const { config = {} } = exported;
  if (!isRecord(config)) throw new TypeError(`${file}: config must be an object`);
  const key = OWN_KEYS.find((key) => config[key] !== undefined);
  if (key) {
    throw new TypeError(
      `${file}: config.${key} identifies one function, so it belongs in that function's own file`,
    );
  }
  // A check of credentials that is exported the wrong way must not be skipped in silence.
  for (const name of ["config", ...HOOKS].filter((name) => !(name in exported))) {
    const misspelt = Object.keys(exported).find((key) => skeletonOf(key) === skeletonOf(name));
    if (misspelt) throw new TypeError(`${file}: The export "${misspelt}" must be named "${name}"`);
  }
  if (exported.default !== undefined && exported.default !== exported) {
    throw new TypeError(
      `${file}: A default export is not used here. Export config, ${HOOKS.join(", ")} by name`,
    );
  }
  return exported;
}

/** The same for "middleware", "middlewares", "midleware" and "middle_ware". */
function skeletonOf(name: string): string {
  return name.toLowerCase().replace(/_|s$/g, "").replace(/(.)\1/g, "$1");
}

/** A `nearer` that is no object stays as it is, for the host to refuse. */
function withDefaults(defaults: unknown, nearer: unknown): unknown {
  if (nearer === undefined) return defaults;
  return isRecord(nearer) && isRecord(defaults) ? { ...defaults, ...nearer } : nearer;
}

function handlersIn(exported: Exported): FunctionModule["default"] {
  const given = Object(typeof exported === "function" ? { default: exported } : exported).default;
  // An ES module that passes on the default export of compiled CommonJS gets all of its exports.
  const handler = given?.__esModule && given.default ? given.default : given;
  if (typeof handler === "function") return handler;
  const entries = isRecord(handler) ? Object.entries(handler) : [];
  const wrong = entries.find(([, value]) => typeof value !== "function");
  if (entries.length > 0 && !wrong) return handler;
  const found = handler === undefined
    ? "there is none"
    : `got ${typeof handler}${wrong ? `, whose ${JSON.stringify(wrong[0])} is no function` : ""}`;
  throw new TypeError(
    'The default export must be a function, as in "export default (input) => ...", or an object ' +
      `of functions; ${found}`,
  );
}
