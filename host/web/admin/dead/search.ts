// The dashboard's search. It finds a dead letter by anything that its row shows, and by the rest of
// the body that opening the row shows.

import type { DeadLetter } from "../../../broker/dead/stored_letter.ts";
import { readable } from "../../../message/bytes.ts";
import { rowOf, textOf } from "../messages.ts";

/** `zone` is the browser's time zone, in which it shows when a letter failed. */
export function searchFor(text: string = "", zone?: string): (letter: DeadLetter) => boolean {
  const sought = normalized(text).trim();
  if (sought === "") return () => true;
  const clock = clockIn(zone);
  const has = (part?: string): boolean => !!part && normalized(part).includes(sought);
  return (letter) => {
    const { id, failedAt, error = "", errorMessage = "", preview } = rowOf(letter);
    const messageId = readable(letter.message.properties.messageId);
    return [id, failedAt, `${error} ${errorMessage}`, preview, messageId].some(has) ||
      has(clock(failedAt)) || has(textOf(letter.message));
  };
}

/** A page shows any run of white space as one space. */
function normalized(text: string): string {
  return text.toLowerCase().replace(/\s+/g, " ");
}

/** Writes a time as the dashboard does: "Jan 31 09:00:00". */
function clockIn(timeZone?: string): (moment?: string) => string | undefined {
  const day = new Intl.DateTimeFormat("en", { timeZone, month: "short", day: "numeric" });
  const time = new Intl.DateTimeFormat("en", { timeZone, timeStyle: "medium", hourCycle: "h23" });
  return (moment = "") => {
    const at = Date.parse(moment);
    return Number.isNaN(at) ? undefined : `${day.format(at)} ${time.format(at)}`;
  };
}
