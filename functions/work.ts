// A work queue. Each host takes one task at a time, so a long task holds up no other host. A task
// takes a second for each dot at its end.
//
//   warren send work "Resize the photos..."

import { setTimeout as sleep } from "node:timers/promises";
import type { Config, Context } from "warren";

export const config: Config = {
  queue: { name: "task_queue", type: "quorum" },
  concurrency: 1,
  body: "text",
};

export default async (task: string, { log, signal }: Context): Promise<void> => {
  const seconds = /\.*$/.exec(task)![0].length;
  await sleep(seconds * 1000, undefined, { signal });
  log.info(`Done: ${task}`);
};
