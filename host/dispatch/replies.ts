import { newId } from "../broker/dead_letter.ts";
import { sendReply } from "../broker/send.ts";
import { utf8 } from "../contract/bytes.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Content } from "../contract/message.ts";
import type { Failure } from "../contract/outcome.ts";
import { encodeTable } from "../contract/table.ts";
import type { Case } from "./dispatch.ts";
import { failureAt } from "./publications.ts";
import { fieldsFor } from "./report.ts";

/** Resolves with a failure if the broker refuses the reply. */
export async function replyWith(
  { delivery, message }: Case,
  reply: Content,
): Promise<Failure | undefined> {
  const obstacle = await sendReply(delivery.session, message, reply, delivery.signal);
  return obstacle && failureAt(obstacle);
}

/** False if the broker refuses even this reply. */
export async function replyWithError(it: Case, failure: Failure): Promise<boolean> {
  const { host, log } = it.version;
  const { code } = failure;
  const id = newId();
  const message = failure.public || host.showErrors
    ? failure.message
    : `The function failed. The host's log has the cause under the id ${id}`;
  log[failure.permanent ? "warn" : "error"]("A request failed with {code}: {cause}", {
    ...{ event: "error_reply", id },
    ...fieldsFor(it, failure),
  });
  const refusal = await replyWith(it, {
    properties: { contentType: "application/json", headers: encodeTable({ [HEADER.error]: code }) },
    body: utf8(JSON.stringify({ error: { code, message, id } })),
  });
  return !refusal;
}
