import { deadQueue } from "../broker/topology/names.ts";
import type { Settings } from "../config/settings.ts";

/** What a valid `config` does that its author is unlikely to expect. */
export function warningsAbout({ queue }: Settings): string[] {
  const exchange = queue.arguments["x-dead-letter-exchange"];
  if (exchange === undefined) return [];
  return [
    `A message that fails goes to ${deadQueue(queue.name)}, and not to the ` +
    `x-dead-letter-exchange "${exchange}". That gets only what the broker itself removes, ` +
    "such as a message that expires",
  ];
}
