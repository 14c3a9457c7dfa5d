// A function's effective config and permissions, as names and values to show.

import { formatDuration, formatSize } from "../../../api/units.ts";
import { describeKey } from "../../../config/describe.ts";
import { formatRoute } from "../../../config/route.ts";
import type { HttpSettings, Settings } from "../../../config/settings.ts";
import type { List, Sandbox } from "../../../workers/permissions.ts";

export type Rows = [name: string, value: string][];

const DURATIONS = ["timeout", "idle", "delay", "maxDelay", "ttl", "per", "wait", "for"];
const SIZES = ["memory", "maxBody"];

export function configOf({ name: _, usesStore: _store, bindings, ...rest }: Settings): Rows {
  const show = (key: string, value: unknown): string => {
    if (typeof value === "number" && DURATIONS.includes(key)) return formatDuration(value);
    if (typeof value === "number" && SIZES.includes(key)) return formatSize(value);
    if (typeof value !== "object") return String(value);
    if (Array.isArray(value)) return value.map((item) => show(key, item)).join("\n");
    return rows(value!).map((row) => row.join(": ")).join(", ");
  };
  const rows = (object: object): Rows =>
    Object.entries(object).filter(([, value]) => value !== undefined)
      .map(([key, value]): Rows[0] => [key, show(key, value)]).filter(([, text]) => text);
  const { queue, http, workflow, ...others } = rest;
  const hooks = Object.entries(rest.hooks).flatMap(([name, has]) => has ? name : []).join(", ");
  const keys = bindings.map(describeKey).join(", ");
  // With `for`, the number of attempts has no effect.
  const retry = { ...rest.retry, ...rest.retry.for !== undefined && { attempts: undefined } };
  return rows({
    queue,
    exchange: bindings[0]?.exchange,
    routingKey: keys,
    ...others,
    retry,
    hooks,
    "workflow.keep": workflow && formatDuration(workflow.keep),
    ...http && httpRowsOf(http),
  });
}

function httpRowsOf({ routes, cors, async }: HttpSettings): object {
  return {
    "http.route": routes.map(formatRoute),
    "http.async": async,
    "http.cors.origins": cors?.origins,
    "http.cors.credentials": cors?.credentials,
    "http.cors.headers": cors && (cors.headers ? cors.headers.join(", ") || "none" : "any"),
  };
}

/** Of the variables, only the names: their values are secrets. */
export function permissionsOf({ rules, variables }: Sandbox): Rows {
  const show = (list: List): string => list === true ? "all" : (list || []).join("\n");
  const granted = Object.entries(rules).map(([kind, { allow, deny }]): Rows[0] => {
    const except = show(allow) && show(deny) && `\nexcept\n${show(deny)}`;
    return [kind, (show(allow) || "none") + except];
  });
  return [["env", Object.keys(variables).join("\n") || "none"], ...granted];
}
