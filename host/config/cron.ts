import { Cron } from "croner";
import type { Settings } from "./settings.ts";

/** A calendar only: it starts no timer. Throws if the expression is not valid. */
export function cronOf({ cron, timezone }: NonNullable<Settings["schedule"]>): Cron {
  // `sloppyRanges` reads `0/5` as `0-59/5`, as Quartz, Spring and AWS do.
  return new Cron(cron, { timezone, sloppyRanges: true });
}

const WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/** A weekday's number, but not the number after `#` or `/`. */
const WEEKDAY_NUMBER = /(?<![#/\d])[1-7](?!\d)/g;

/** Throws if `cron` is another scheduler's spelling, which would be valid here and run at other times. */
export function refuseOtherDialects(cron: string): void {
  const fields = cron.trim().replace(/^cron\((.*)\)$/, "$1").split(/\s+/);
  // AWS has a year in place of seconds, and always a `?` for the day or for the weekday.
  if (fields.length === 6 && (fields[2] === "?" || fields[4] === "?")) {
    const [year, weekday] = [fields.pop(), fields.pop()!];
    const five = [...fields, named(weekday, 1)].join(" ").replaceAll("?", "*");
    const right = year === "*" ? five : `0 ${five} ${year}`;
    throw new Error(`that is AWS's spelling, and here a sixth field is seconds. Write "${right}"`);
  }
  // Quartz and Spring both write `?`, and only Quartz counts Sunday as 1.
  if (fields.length >= 6 && fields[3] === "?" && named(fields[5], 1) !== fields[5]) {
    const [quartz, spring] = [1, 0].map((sunday) =>
      fields.with(5, named(fields[5], sunday)).join(" ")
    );
    throw new Error(
      `schedulers number weekdays differently. Write "${quartz}" for Quartz's meaning, or ` +
        `"${spring}" for Spring's`,
    );
  }
}

/** `field` with names in place of its weekdays' numbers, where Sunday has the number `sunday`. */
function named(field: string, sunday: number): string {
  return field.replace(WEEKDAY_NUMBER, (number) => WEEKDAYS[(Number(number) - sunday) % 7]);
}
