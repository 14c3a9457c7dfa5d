// The host's settings. Each comes from its flag, or else the environment, or else `.env`.

import { join, resolve } from "node:path";
import { messageOf } from "../api/errors.ts";
import { requireDuration } from "../api/units.ts";
import type { Place } from "../registry/project.ts";
import { stampOf } from "../registry/scan.ts";
import { readEnvFile } from "../registry/text_files.ts";
import { locateStore, type Location } from "../store/location.ts";
import { TOKEN_SHAPE } from "../web/admin/token.ts";
import type { ListenOptions } from "../web/listen.ts";
import { type Invocation, type Option, type Options, UsageError } from "./command.ts";
import type { LogSettings } from "./logging.ts";

const SETTINGS = {
  "amqp-url": {
    value: "URL",
    help: "The broker, or several with commas between (AMQP_URL; amqp://localhost)",
  },
  "admin-port": {
    value: "PORT",
    help: "For the dashboard, probes and metrics (WARREN_ADMIN_PORT; the first free from 7070)",
  },
  "admin-host": { value: "HOST", help: "Their address (WARREN_ADMIN_HOST; 127.0.0.1)" },
  "token": { value: "TOKEN", help: "Guards the dashboard (WARREN_TOKEN; kept in .warren/token)" },
  "http-port": { value: "PORT", help: "The gateway's port (WARREN_HTTP_PORT; 8080)" },
  "http-host": { value: "HOST", help: "The gateway's address (WARREN_HTTP_HOST; 127.0.0.1)" },
  "http-max-waiting": {
    value: "COUNT",
    help: "Most requests that the gateway holds (WARREN_HTTP_MAX_WAITING; 4096)",
  },
  "store": {
    value: "URL",
    help: "postgres://..., redis://... or sqlite:PATH (WARREN_STORE; SQLite under .warren/)",
  },
  "shutdown-timeout": {
    value: "DURATION",
    help: "How long to wait for running calls when stopping (WARREN_SHUTDOWN_TIMEOUT; 25s)",
  },
  "log-level": {
    value: "LEVEL",
    help: "debug, info, warn or error (WARREN_LOG_LEVEL; info)",
  },
  "log-format": {
    value: "FORMAT",
    help: "text or json (WARREN_LOG_FORMAT; text on a terminal and in dev)",
  },
} satisfies Options;

type Setting = keyof typeof SETTINGS;

export const DEFAULT_URL = "amqp://localhost";

export const FUNCTIONS_OPTION: Options = {
  functions: { value: "DIR", help: "The folder of functions (functions)" },
};

export function optionsFor(...names: Setting[]): Record<string, Option> {
  return Object.fromEntries(names.map((name) => [name, SETTINGS[name]]));
}

export function placeOf(invocation: Invocation): Place {
  const root = Deno.cwd();
  const place = { root, folder: resolve(root, invocation.text("functions") ?? "functions") };
  return invocation.has("functions") ? requireFolder(place) : place;
}

/** For a command that has nothing to do without functions. */
export function requireFolder(place: Place): Place {
  if (stampOf(`${place.folder}/`)) return place;
  throw new Error(
    `There is no folder ${place.folder}. Create it, or name another with --functions`,
  );
}

/** An empty value counts as unset. */
export function setting(invocation: Invocation, name: Setting): string | undefined {
  const variable = variableOf(name);
  const inFile = (): string | undefined =>
    Object.entries(readEnvFile(join(Deno.cwd(), ".env")))
      .findLast(([key]) => key.toUpperCase() === variable)?.[1];
  return (invocation.text(name) || Deno.env.get(variable) || inFile())?.trim() || undefined;
}

export interface HostOptions extends Partial<LogSettings> {
  shutdownTimeout: number;
  admin: ListenOptions;
  token?: string;
  gateway: Omit<ListenOptions, "flexible">;
  maxWaiting: number;
  store: Location;
}

/** How a host logs, listens and stops. Throws if any of it is not valid. */
export function hostOptionsOf(invocation: Invocation): HostOptions {
  const timeout = setting(invocation, "shutdown-timeout") ?? "25s";
  const adminPort = whole(invocation, "admin-port", 0, 65535);
  const token = setting(invocation, "token");
  if (token !== undefined && !TOKEN_SHAPE.test(token)) {
    const source = sourceOf(invocation, "token");
    throw new UsageError(`${source} must be at most 512 ASCII characters, without spaces`);
  }
  return {
    level: choice(invocation, "log-level", ["debug", "info", "warn", "error"]),
    format: choice(invocation, "log-format", ["text", "json"]),
    shutdownTimeout: duration(sourceOf(invocation, "shutdown-timeout"), timeout),
    admin: {
      purpose: "admin server",
      hostname: setting(invocation, "admin-host") ?? "127.0.0.1",
      port: adminPort ?? 7070,
      variable: variableOf("admin-port"),
      // A second host on one machine needs no setting. Probes rely on a port that was stated.
      flexible: adminPort === undefined,
    },
    token,
    gateway: {
      purpose: "gateway",
      hostname: setting(invocation, "http-host") ?? "127.0.0.1",
      port: whole(invocation, "http-port", 0, 65535) ?? 8080,
      variable: variableOf("http-port"),
    },
    store: locateStore(setting(invocation, "store"), Deno.cwd()),
    maxWaiting: whole(invocation, "http-max-waiting", 1, 1_000_000) ?? 4096,
  };
}

function whole(
  invocation: Invocation,
  name: Setting,
  least: number,
  most: number,
): number | undefined {
  const text = setting(invocation, name);
  return text === undefined
    ? undefined
    : wholeNumber(sourceOf(invocation, name), text, least, most);
}

export function wholeNumber(source: string, text: string, least: number, most: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new UsageError(`${source} must be a whole number from ${least} to ${most}; got "${text}"`);
}

export function choice<const Value extends string>(
  invocation: Invocation,
  name: Setting,
  values: readonly Value[],
): Value | undefined {
  const value = setting(invocation, name)?.toLowerCase();
  if (value === undefined || values.includes(value as Value)) return value as Value | undefined;
  const source = sourceOf(invocation, name);
  throw new UsageError(`${source} must be one of ${values.join(", ")}; got "${value}"`);
}

/** Bare digits are milliseconds, as a number is in `config`. */
export function duration(option: string, text: string): number {
  try {
    return requireDuration(option, /^\d+$/.test(text) ? Number(text) : text);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

/** The name under which the user gave a setting. */
function sourceOf(invocation: Invocation, name: Setting): string {
  return invocation.text(name) ? `--${name}` : variableOf(name);
}

function variableOf(name: Setting): string {
  const variable = name.toUpperCase().replaceAll("-", "_");
  return name === "amqp-url" ? variable : `WARREN_${variable}`;
}
