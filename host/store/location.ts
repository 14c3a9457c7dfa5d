import { join, resolve } from "node:path";
import { messageOf } from "../api/errors.ts";
import type { Store } from "./store.ts";

export interface Location {
  /** Without credentials. */
  name: string;
  /** Whether it can keep workflow runs. */
  hasJournal: boolean;
  /** Loads the driver only now, so that a host that needs no store pays nothing. */
  open(): Promise<Store>;
}

/** pg cannot fall back from TLS to plain text, which "allow" and "prefer" ask for. */
const SSL_MODES = ["disable", "require", "verify-ca", "verify-full"];

/** Reads WARREN_STORE. No error quotes it, since it may hold a password. */
export function locateStore(setting: string | undefined, root: string): Location {
  if (setting === undefined || /^sqlite:./i.test(setting)) {
    const path = setting
      ? resolve(root, setting.replace(/^sqlite:(\/\/)?/i, ""))
      : join(root, ".warren", "store.sqlite");
    return {
      name: path,
      hasJournal: true,
      open: async () => new (await import("./sqlite/store.ts")).SqliteStore(path),
    };
  }
  const url = URL.parse(setting.replace(/^valkey/i, "redis"));
  // An @ after the host is the end of a password that holds a / or a ?.
  if (url && !url.hash && !/@|%(?![\da-f]{2})/i.test(partsOf(url).join(" "))) {
    const name = `${url.protocol}//${url.host}${url.pathname}`;
    if (/^postgres(ql)?:\/\//.test(url.href)) {
      return { name, hasJournal: true, open: postgresAt(url) };
    }
    if (/^rediss?:$/.test(url.protocol) && /^(\/\d*)?$/.test(url.pathname) && !url.search) {
      return { name, hasJournal: false, open: redisAt(url) };
    }
  }
  throw new TypeError(
    "WARREN_STORE is not valid: it must look like postgres://user:password@host:5432/database, " +
      "redis://user:password@host:6379/0, rediss://... or sqlite:PATH; " +
      "write / ? # % @ in a password as %2F %3F %23 %25 %40",
  );
}

function partsOf({ username, password, pathname, search }: URL): string[] {
  return [username, password, pathname, search];
}

function postgresAt(url: URL): Location["open"] {
  if (url.searchParams.getAll("sslmode").some((mode) => !SSL_MODES.includes(mode))) {
    throw new TypeError(
      `WARREN_STORE is not valid: sslmode must be one of ${SSL_MODES.join(", ")}`,
    );
  }
  // With this, each sslmode means what it does to psql.
  url.searchParams.set("uselibpqcompat", "true");
  return async () => {
    const { PostgresStore } = await import("./postgres/store.ts").catch(
      noDriver("PostgreSQL", "pg"),
    );
    return new PostgresStore(url.href);
  };
}

function redisAt(url: URL): Location["open"] {
  return async () => {
    const { RedisStore } = await import("./redis.ts").catch(noDriver("Redis", "@redis/client"));
    return new RedisStore(url.href);
  };
}

function noDriver(database: string, driver: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`the ${database} driver, ${driver}, cannot be loaded: ${messageOf(error)}`);
  };
}
