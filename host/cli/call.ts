import { Caller } from "../broker/rpc/caller.ts";
import { readable } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { errorIn } from "../message/read_reply.ts";
import { ABOUT_MESSAGE, MESSAGE_OPTIONS, publicationOf, withBroker } from "./addressing.ts";
import type { Command } from "./command.ts";
import { duration } from "./settings.ts";
import { plain, print, write } from "./terminal.ts";

export const command: Command = {
  words: "NAME [BODY]",
  about: "Sends one request and prints its reply, or each value of a stream as it comes.\n" +
    `An error exits with 1.\n${ABOUT_MESSAGE}`,
  options: MESSAGE_OPTIONS,
  async run(invocation) {
    const timeout = duration("--timeout", invocation.text("timeout") ?? "30s");
    const request = await publicationOf(invocation, { persistent: false });
    await withBroker(invocation, async (broker) => {
      const stream = await new Caller(broker).stream(request, { timeout }, {});
      try {
        for (let value; (value = await stream.next());) show(value);
      } finally {
        stream.close();
      }
    });
    return 0;
  },
};

/** Text and JSON end in a line break, and bytes go as they are. Throws the error of an error reply. */
function show(reply: Content): void {
  const error = errorIn(reply);
  if (error) throw error;
  const { body, properties } = reply;
  const shown = Deno.stdout.isTerminal() ? plain(readable(body)) : body;
  if (!write(Deno.stdout, shown)) throw new Error("Cannot write the reply to standard output");
  const text = typeof shown === "string" ||
    /^text\/|json/i.test(readable(properties.contentType) ?? "text/");
  if (text && body.length > 0 && body.at(-1) !== 10) print("");
}
