import { publish } from "../../broker/publish/send.ts";
import type { ShownError } from "../../message/envelopes/envelope.ts";
import { reportingOf } from "../../message/envelopes/mod.ts";
import type { MessageContext } from "../context.ts";
import { jobOf } from "../job.ts";
import { fieldsFor } from "../report.ts";
import { publishAll } from "./publish.ts";

/**
 * Sends what a message's body asks for after a final failure. A worker reads the body, since the
 * one that ran it may have died. Resolves with "withdrawn" if none could start.
 */
export async function followUp(
  context: MessageContext,
  error: ShownError,
): Promise<"withdrawn" | undefined> {
  const { pool, settings, log } = context.current();
  if (!reportingOf(settings) || context.message.body.length > settings.maxBody) return;
  const outcome = await pool.run({
    ...jobOf(context),
    ...{ method: "follow_up", error, deadline: undefined } as const,
    // A stopping host finishes what it has started, and this is the end of a call that had.
    nested: true,
  });
  if (outcome.kind === "withdrawn") return "withdrawn";
  if (outcome.kind === "failed") throw new Error(outcome.failure.message);

  const { session, signal } = context.inbound;
  // A caller that has gone is no error.
  for (const report of settings.reply ? outcome.reports : []) {
    await publish(session, report, signal);
  }
  // One at a time, so that a missing target does not keep the others from being told.
  for (const publication of outcome.publications) {
    const trouble = await publishAll(context, [publication]);
    if (!trouble) continue;
    log.error("Cannot send what is to follow a failure ({code}): {cause}", {
      event: "follow_up_failed",
      ...fieldsFor(context, trouble),
    });
  }
}
