import { truncate } from "../contract/bytes.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Content } from "../contract/message.ts";
import type { Headers } from "../contract/table.ts";
import { type Copier, copyOf, type Original } from "./copy.ts";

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
export function marksOf(verdict: Partial<Verdict>): Headers {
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

/** A dead letter stays for people to read, so the HTTP headers, with their credentials, do not. */
export function deadLetterOf(
  { message, fields }: Pick<Original, "message" | "fields">,
  queue: string,
  verdict: Verdict,
  copier: Copier,
): Content {
  const kept = fields.filter(({ name }) => name !== HEADER.httpHeaders);
  return copyOf({ message, fields: kept }, queue, marksOf(verdict), copier);
}

/** Twelve random hex digits: short enough to read out, and to type after `dead show`. */
export function newId(): string {
  return crypto.randomUUID().slice(-12);
}
