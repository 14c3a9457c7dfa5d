import type { Headers } from "../../api/message.ts";
import { truncate } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, isRequest } from "../../message/message.ts";
import { type Copier, copyOf, type Original } from "../publish/copy.ts";

/** Why, where and when a message failed for good. */
export interface Verdict {
  code: string;
  message: string;
  /** Names the dead letter, and the record of its cause in the log. */
  id: string;
  attempts: number;
  function?: string;
  host: string;
}

const MAX_MESSAGE_BYTES = 1024;

/** The headers of a dead letter, the most useful first. */
export function verdictHeaders(verdict: Partial<Verdict>): Headers {
  return {
    [HEADER.error]: verdict.code,
    [HEADER.errorId]: verdict.id,
    [HEADER.attempts]: verdict.attempts,
    [HEADER.failedAt]: new Date().toISOString(),
    [HEADER.function]: verdict.function,
    [HEADER.host]: verdict.host,
    [HEADER.errorMessage]: verdict.message && truncate(verdict.message, MAX_MESSAGE_BYTES),
  };
}

/**
 * An event from the gateway keeps its HTTP headers: its sender was told that it is accepted, and a
 * replay must pass the function's checks. `showMessage` hides their values. A request's caller got no
 * such promise and will ask again, so its credentials are not kept.
 */
export function deadLetterOf(
  { message, fields }: Pick<Original, "message" | "fields">,
  queue: string,
  verdict: Verdict,
  copier: Copier,
): Content {
  const kept = isRequest(message)
    ? fields.filter(({ name }) => name !== HEADER.httpHeaders)
    : fields;
  return copyOf({ message, fields: kept }, queue, verdictHeaders(verdict), copier);
}

/** Twelve random hex digits: short enough to read out, and to type after `dead show`. */
export function newId(): string {
  return crypto.randomUUID().slice(-12);
}
