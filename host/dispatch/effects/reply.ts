import { newId } from "../../broker/dead/dead_letter.ts";
import { sendReply } from "../../broker/publish/send.ts";
import { utf8 } from "../../message/bytes.ts";
import type { ShownError } from "../../message/envelopes/envelope.ts";
import { ENVELOPES, reportingOf } from "../../message/envelopes/mod.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, isRequest } from "../../message/message.ts";
import { type Failure, isDropped } from "../../message/outcome.ts";
import { errorIn } from "../../message/read_reply.ts";
import { encodeTable } from "../../message/table.ts";
import type { MessageContext } from "../context.ts";
import { fieldsFor, publishFailure } from "../report.ts";
import { termsOf } from "../terms.ts";
import { followUp } from "./follow_up.ts";

// A workflow answers each caller of a run with the context of whichever message ended the run, and
// only `message` replaced. So these read the terms from that message, and not from the context.

/** Resolves with a failure if the broker refuses the reply. */
export function replyWith(context: MessageContext, reply: Content): Promise<Failure | undefined> {
  const { message, version: { settings } } = context;
  if (!termsOf(message, settings)) return send(context, reply, false);
  if (!wantsReport(context)) return Promise.resolve(undefined);
  return send(context, reportingOf(settings)!.wrapSuccess(reply, message), false);
}

export async function replyWithError(
  context: MessageContext,
  failure: Failure,
  mustArrive: boolean,
): Promise<Failure | undefined> {
  const { log, stats } = context.version;
  const id = newId();
  log[failure.permanent ? "warn" : "error"]("A request failed ({code}): {cause}", {
    event: "error_reply",
    id,
    ...fieldsFor(context, failure),
  });
  const trouble = await sendError(context, failure, id, mustArrive);
  if (trouble === "withdrawn") throw new Error("No worker could read what is to follow a failure");
  if (!trouble) stats.failed(context, failure, "error_reply", id);
  return trouble;
}

/** Tells of a failure under the id that its dead letter is about to get. */
export function reportFailure(
  context: MessageContext,
  failure: Failure,
): Promise<Failure | "withdrawn" | undefined> {
  return sendError(context, failure, context.errorId ??= newId(), false);
}

async function sendError(
  context: MessageContext,
  failure: Failure,
  id: string,
  mustArrive: boolean,
): Promise<Failure | "withdrawn" | undefined> {
  const { message, version: { host, settings } } = context;
  const error = shownError(failure, id, host.showErrors);
  const body = settings.envelope
    ? ENVELOPES[settings.envelope].wrapError(error, message)
    : { error };
  const headers = encodeTable({
    [HEADER.error]: failure.code,
    [HEADER.status]: failure.status,
    [HEADER.errorSource]: failure.source,
    [HEADER.retryAfter]: failure.after,
    [HEADER.failedAt]: new Date().toISOString(),
  });
  const properties = { contentType: "application/json", headers };
  const reply = { properties, body: utf8(JSON.stringify(body)) };
  if (!termsOf(message, settings)) return await send(context, reply, mustArrive);
  // The report goes first, so that its reader does not depend on a worker that may not start.
  const trouble = wantsReport(context) ? await send(context, reply, false) : undefined;
  return await followUp(context, error) ?? trouble;
}

function shownError(failure: Failure, id: string, showErrors: boolean): ShownError {
  const { code, message, issues } = failure;
  // The output schema's issues can quote the values that the schema is there to keep from callers.
  if (showErrors || (failure.public && !(code === "bad_output" && issues))) {
    return { code, message, id, issues, dropped: isDropped(failure) || undefined };
  }
  return {
    code,
    message: `The function failed. The host's log has the cause under the id ${id}`,
    id,
  };
}

function wantsReport({ inbound, message, version: { settings } }: MessageContext): boolean {
  // A local call that gets no reply is sent again through the broker, and would run twice.
  if (inbound.caller) return true;
  return isRequest(message, settings.reply) && !termsOf(message, settings)!.silent;
}

async function send(
  { inbound, message, stream }: MessageContext,
  reply: Content,
  mustArrive: boolean,
): Promise<Failure | undefined> {
  if (stream) return void await stream.end(errorIn(reply) && reply);
  if (inbound.caller) return void inbound.caller.reply(reply);
  const problem = await sendReply(inbound.session, message, reply, inbound.signal, mustArrive);
  return problem && publishFailure(problem);
}
