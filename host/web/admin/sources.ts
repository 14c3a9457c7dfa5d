import type { History } from "./history.ts";
import type { RunningHost } from "./host_state.ts";
import type { LogBuffer } from "./log_buffer.ts";
import type { QueueDepths } from "./queue_depths.ts";
import type { Tallies } from "./runs/tallies.ts";

/**
 * The fleet's topic for a dashboard's questions. Raise its number when an answer changes so that
 * another release would misread it: a host of that release is then named as not answering.
 */
export const TOPIC = "dashboard.1";

/** What this host's answers are read from. */
export interface Sources {
  host: RunningHost;
  queues: QueueDepths;
  tallies: Tallies;
  history: History;
  logBuffer: LogBuffer;
}

/** What all hosts said to one question. */
export interface Gathered<Answer> {
  /** This host's comes first. */
  answers: { host: string; answer: Answer }[];
  /** The running hosts that gave none, and why. */
  unanswered: { host: string; error: string }[];
}

/** The items of every host's answer, each with the name of its host. */
export function withHosts<Answer, Item>(
  { answers }: Gathered<Answer>,
  itemsOf: (answer: Answer) => Item[],
): (Item & { host: string })[] {
  return answers.flatMap(({ host, answer }) => itemsOf(answer).map((item) => ({ ...item, host })));
}
