// The logs of all hosts as one.

import { type Line, PAGE } from "../log_buffer.ts";
import { type Gathered, withHosts } from "../sources.ts";

export interface LogPage {
  /** Oldest first. */
  lines: (Line & { host: string })[];
  unanswered: Gathered<unknown>["unanswered"];
}

/** The newest lines of failed attempts, and as many of the others. */
export function logPageOf(gathered: Gathered<Line[]>): LogPage {
  const lines = withHosts(gathered, (lines) => lines)
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const kinds = Map.groupBy(lines, ({ failed }) => failed).values();
  const kept = new Set(kinds.flatMap((kind) => kind.slice(-PAGE.lines)));
  return { lines: lines.filter((line) => kept.has(line)), unanswered: gathered.unanswered };
}
