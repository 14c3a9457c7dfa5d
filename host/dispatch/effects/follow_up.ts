import { publish } from "../../broker/publish/send.ts";
import { reportingOf } from "../../message/envelopes/mod.ts";
import type { Failure } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import { runAtEnd } from "../job.ts";
import { fieldsFor, shownError } from "../report.ts";
import { publishAll } from "./publish.ts";

/**
 * Sends what a message's body asks for after a final failure. The host parses no body, so a worker
 * reads it again. Resolves with "withdrawn", having sent nothing, if no worker could start.
 */
export async function followUp(
  context: MessageContext,
  failure: Failure,
): Promise<"withdrawn" | undefined> {
  const { settings, log } = context.latest();
  if (!reportingOf(settings) || context.message.body.length > settings.maxBody) return;
  const error = shownError(context, failure);
  const outcome = await runAtEnd(context.latest(), context, { method: "follow_up", error });
  if (outcome.kind === "withdrawn") return "withdrawn";
  const logTrouble = (trouble: Failure): undefined =>
    void log.error("Cannot send what is to follow a failure ({code}): {cause}", {
      event: "follow_up_failed",
      ...fieldsFor(context, trouble),
    });
  // No code of the function's has run, so the body is at fault, and would kill the next worker too.
  if (outcome.kind === "failed") return logTrouble(outcome.failure);

  const { session, signal } = context.inbound;
  // A caller that has gone is no error.
  for (const report of settings.reply ? outcome.reports : []) {
    await publish(session, report, signal);
  }
  // One at a time, so that a missing target does not keep the others from being told.
  for (const publication of outcome.publications) {
    const trouble = await publishAll(context, [publication]);
    if (trouble) logTrouble(trouble);
  }
}
