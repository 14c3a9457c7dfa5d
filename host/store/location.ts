import { join, resolve } from "node:path";
import { messageOf } from "../api/errors.ts";
import type { Store } from "./store.ts";

export interface Location {
  /** Without credentials. */
  name: string;
  /** Loads the driver only now, so that a host that needs no store pays nothing. */
  open(): Promise<Store>;
}

/** Reads WARREN_STORE. No error quotes it, since it may hold a password. */
export function locateStore(setting: string | undefined, root: string): Location {
  if (setting === undefined || /^sqlite:./i.test(setting)) {
    const path = setting
      ? resolve(root, setting.replace(/^sqlite:(\/\/)?/i, ""))
      : join(root, ".warren", "store.sqlite");
    return {
      name: path,
      open: async () => new (await import("./sqlite/store.ts")).SqliteStore(path),
    };
  }
  const url = URL.parse(setting.replace(/^valkey/i, "redis"));
  if (
    !url || !/^rediss?:$/.test(url.protocol) || !/^(\/\d*)?$/.test(url.pathname) || url.search ||
    url.hash || /%(?![\da-f]{2})/i.test(url.username + url.password)
  ) {
    throw new TypeError(
      "WARREN_STORE is not valid: it must look like redis://user:password@host:6379/0, " +
        "rediss://... or sqlite:PATH; write / ? # % in a password as %2F %3F %23 %25",
    );
  }
  return {
    name: `${url.protocol}//${url.host}${url.pathname}`,
    async open(): Promise<Store> {
      const { RedisStore } = await import("./redis.ts").catch((error) => {
        throw new Error(`the Redis driver, @redis/client, cannot be loaded: ${messageOf(error)}`);
      });
      return new RedisStore(url.href);
    },
  };
}
