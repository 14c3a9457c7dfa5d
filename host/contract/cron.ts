import { Cron } from "croner";
import type { Settings } from "./config.ts";

/** A calendar only: it starts no timer. Throws if the expression is not valid. */
export function cronOf({ cron, timezone }: NonNullable<Settings["schedule"]>): Cron {
  return new Cron(cron, { timezone });
}
