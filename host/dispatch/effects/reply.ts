import { newId } from "../../broker/dead/dead_letter.ts";
import { sendReply } from "../../broker/publish/send.ts";
import { utf8 } from "../../message/bytes.ts";
import { ENVELOPES } from "../../message/envelopes/mod.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import type { Failure } from "../../message/outcome.ts";
import { errorIn } from "../../message/read_reply.ts";
import { encodeTable } from "../../message/table.ts";
import type { MessageContext } from "../context.ts";
import { fieldsFor, publishFailure } from "../report.ts";

/** Resolves with a failure if the broker refuses the reply. */
export async function replyWith(
  { inbound, message, stream }: MessageContext,
  reply: Content,
  mustArrive: boolean = false,
): Promise<Failure | undefined> {
  if (stream) return void await stream.end(errorIn(reply) && reply);
  if (inbound.caller) return void inbound.caller.reply(reply);
  const problem = await sendReply(inbound.session, message, reply, inbound.signal, mustArrive);
  return problem && publishFailure(problem);
}

export async function replyWithError(
  context: MessageContext,
  failure: Failure,
  mustArrive: boolean,
): Promise<Failure | undefined> {
  const { host, log, settings } = context.version;
  const { code } = failure;
  const id = newId();
  // The output schema's issues can quote the values that the schema is there to keep from callers.
  const shown = host.showErrors || (failure.public && !(code === "bad_output" && failure.issues));
  const message = shown
    ? failure.message
    : `The function failed. The host's log has the cause under the id ${id}`;
  log[failure.permanent ? "warn" : "error"]("A request failed ({code}): {cause}", {
    event: "error_reply",
    id,
    ...fieldsFor(context, failure),
  });
  const error = { code, message, id, issues: shown ? failure.issues : undefined };
  const body = settings.envelope
    ? ENVELOPES[settings.envelope].wrapError(error, context.message)
    : { error };
  const headers = encodeTable({
    [HEADER.error]: code,
    [HEADER.status]: failure.status,
    [HEADER.errorSource]: failure.source,
    [HEADER.retryAfter]: failure.after,
    [HEADER.failedAt]: new Date().toISOString(),
  });
  const properties = { contentType: "application/json", headers };
  const reply = { properties, body: utf8(JSON.stringify(body)) };
  const replyFailure = await replyWith(context, reply, mustArrive);
  if (!replyFailure) context.version.stats.failed(context, failure, "error_reply", id);
  return replyFailure;
}
