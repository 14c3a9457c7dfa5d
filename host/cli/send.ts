import { Caller } from "../broker/rpc/caller.ts";
import { formatDuration } from "../api/units.ts";
import { describeTarget } from "../message/message.ts";
import { ABOUT_MESSAGE, MESSAGE_OPTIONS, publicationOf, withBroker } from "./addressing.ts";
import type { Command } from "./command.ts";
import { duration } from "./settings.ts";
import { oneLine, print } from "./terminal.ts";

export const command: Command = {
  words: "NAME [BODY]",
  about: `Sends one persistent event, and waits for the broker to confirm it.\n${ABOUT_MESSAGE}`,
  options: {
    delay: { value: "DURATION", help: "Deliver it after this long. A running host sends it on" },
    ...MESSAGE_OPTIONS,
  },
  async run(invocation) {
    const timeout = duration("--timeout", invocation.text("timeout") ?? "30s");
    const delay = duration("--delay", invocation.text("delay") ?? "0");
    const event = await publicationOf(invocation, { delay });
    await withBroker(invocation, (broker) => new Caller(broker).send(event, { timeout }));
    const when = delay > 0 ? `, due in ${formatDuration(delay)}` : "";
    print(oneLine(`Sent to the ${describeTarget(event.target)}${when}`));
    return 0;
  },
};
