import { sendReply } from "../../broker/publish/reply.ts";
import type { PublishProblem } from "../../broker/publish/send.ts";
import { utf8 } from "../../message/bytes.ts";
import { ENVELOPES, reportingOf } from "../../message/envelopes/mod.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, isRequest } from "../../message/message.ts";
import type { Failure } from "../../message/outcome.ts";
import { errorIn } from "../../message/read_reply.ts";
import { encodeTable } from "../../message/table.ts";
import type { MessageContext } from "../context.ts";
import { errorIdOf, fieldsFor, publishFailure, shownError } from "../report.ts";
import { termsOf } from "../terms.ts";

// These functions read the terms from `context.message`, and never use `context.terms`. A workflow
// answers a run's callers with the context of the message that ended the run, in which it replaces
// only `message`.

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
  // The dead letter has logged and counted the failure.
  if (context.deadLettered) return await sendError(context, failure, mustArrive);
  const { log, stats } = context.version;
  const id = errorIdOf(context);
  log[failure.permanent ? "warn" : "error"]("A request failed ({code}): {cause}", {
    event: "error_reply",
    id,
    ...fieldsFor(context, failure),
  });
  const trouble = await sendError(context, failure, mustArrive);
  if (!trouble) stats.failed(context, failure, "error_reply", id);
  return trouble;
}

async function sendError(
  context: MessageContext,
  failure: Failure,
  mustArrive: boolean,
): Promise<Failure | undefined> {
  const { message, version: { settings } } = context;
  if (termsOf(message, settings) && !wantsReport(context)) return;
  const error = shownError(context, failure);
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
  return await send(context, reply, mustArrive);
}

function wantsReport({ inbound, message, version: { settings } }: MessageContext): boolean {
  // A local call that gets no reply is sent again through the broker, and would run twice.
  if (inbound.caller) return true;
  return isRequest(message, settings.reply) && !termsOf(message, settings)!.silent;
}

function send(
  { inbound, message, stream }: MessageContext,
  reply: Content,
  mustArrive: boolean,
): Promise<Failure | undefined> {
  if (stream) return stream.end(errorIn(reply) && reply).then(() => undefined);
  if (inbound.caller) return Promise.resolve(void inbound.caller.reply(reply));
  return sendReply(inbound.session, message, reply, inbound.signal, mustArrive).then(asFailure);
}

function asFailure(problem: PublishProblem | undefined): Failure | undefined {
  return problem && publishFailure(problem);
}
