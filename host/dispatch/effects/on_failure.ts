import { NO_BYTES } from "../../message/bytes.ts";
import type { Failure } from "../../message/outcome.ts";
import { isSignal } from "../../workflow/signal.ts";
import type { MessageContext } from "../context.ts";
import { runAtEnd } from "../job.ts";
import { fieldsFor } from "../report.ts";
import { publishAll } from "./publish.ts";

/**
 * Runs the `onFailure` hooks, and sends what they publish. Resolves with "withdrawn" if they could
 * not start, so that the message goes back to the broker and they run later.
 */
export async function runOnFailure(
  context: MessageContext,
  failure: Failure,
): Promise<"withdrawn" | undefined> {
  const { settings, log } = context.current();
  // The hooks would take a refused event or cancel for an input that has failed.
  if (isSignal(context.message, context.fields, settings.queue.name)) return;
  const fits = context.message.body.length <= settings.maxBody;
  const outcome = await runAtEnd(context.latest(), context, {
    method: "fail",
    failure,
    message: fits ? context.message : { ...context.message, body: NO_BYTES },
  });
  if (outcome.kind === "withdrawn") {
    if (!context.stream) return "withdrawn";
    return void log.error("onFailure could not start, and a stream cannot go back to its queue", {
      event: "hook_failed",
    });
  }
  const trouble = outcome.kind === "failed"
    ? outcome.failure
    : await publishAll(context, outcome.publications);
  if (!trouble) return;
  log.error("onFailure failed ({code}): {cause}", {
    event: "hook_failed",
    ...fieldsFor(context, trouble),
  });
}
