// Reads a dead letter's headers, and makes the copy that replaces the letter in its queue.

import { createHash } from "node:crypto";
import { NO_BYTES, readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content, Received } from "../../message/message.ts";
import { encodeProperties } from "../../message/properties.ts";
import { countIn, type Field, joinTable, scalarIn, splitTable } from "../../message/table.ts";
import type { Session } from "../connection/session.ts";
import { asFirstPublished, copyOf, type Original } from "../publish/copy.ts";
import { verdictHeaders } from "./dead_letter.ts";

/** Headers that describe one delivery, or that would route a copy to other queues too. */
const NOT_COPIED = /^(B?CC|x-(delivery|acquired)-count)$/;

/** Only `id` is sure to be there: something other than Warren may have put it in the queue. */
export interface DeadLetter {
  /** Letters that are alike in every byte have the same id. */
  id: string;
  error?: string;
  errorMessage?: string;
  attempts?: number;
  failedAt?: string;
  function?: string;
  host?: string;
  /** The queue that it failed in. */
  queue?: string;
  message: Received;
}

export interface Stored {
  letter: DeadLetter;
  original: Original;
}

export function readLetter(arrived: Received, session: Session): Stored {
  const fields = ownFieldsOf(arrived);
  const text = (name: string): string | undefined => {
    const value = scalarIn(fields, name);
    return typeof value === "string" ? value : undefined;
  };
  const queue = text(HEADER.queue);
  const headers = arrived.properties.headers && joinTable(fields);
  const properties = { ...arrived.properties, headers };
  const original = asFirstPublished({ ...arrived, properties }, queue ?? "", session);
  const { message } = original;
  const letter = {
    id: text(HEADER.errorId) ?? digest(message),
    error: text(HEADER.error),
    errorMessage: text(HEADER.errorMessage),
    attempts: countIn(fields, HEADER.attempts),
    failedAt: text(HEADER.failedAt),
    function: text(HEADER.function),
    host: text(HEADER.host),
    queue,
    message,
  };
  return { letter, original };
}

/** A copy that is safe to publish, and reads as the same letter. `queue` is the function's. */
export function copyLetter(arrived: Received, queue: string, session: Session): Content {
  const fields = ownFieldsOf(arrived);
  if (typeof scalarIn(fields, HEADER.queue) !== "string") {
    // Someone else put it here. Its route, id and the like move into headers, as in Warren's own.
    const { letter, original } = readLetter(arrived, session);
    const extraHeaders = verdictHeaders({
      ...letter,
      code: letter.error,
      message: letter.errorMessage,
    });
    return copyOf(
      original,
      queue,
      { ...extraHeaders, [HEADER.failedAt]: letter.failedAt },
      session,
    );
  }
  const { userId } = arrived.properties;
  const properties = {
    ...arrived.properties,
    headers: joinTable(fields.filter(({ name }) => !NOT_COPIED.test(readable(name)))),
    expiration: undefined,
    // The broker refuses another login's name.
    userId: readable(userId) === session.login ? userId : undefined,
  };
  return { properties, body: arrived.body };
}

function ownFieldsOf({ properties }: Received): Field[] {
  return splitTable(properties.headers).filter(({ name }) => name !== HEADER.reader);
}

function digest({ exchange, routingKey, body, properties }: Received): string {
  // Treat no headers as an empty table: removing `x-delivery-count` can turn one into the other.
  const { headers = NO_BYTES } = properties;
  return createHash("sha256")
    .update(JSON.stringify([readable(exchange), readable(routingKey)]))
    .update(encodeProperties({ ...properties, headers }))
    .update(body)
    .digest("hex").slice(0, 12);
}
