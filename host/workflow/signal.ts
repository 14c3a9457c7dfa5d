// What a message on a workflow's queue means for a run, and the messages that Warren sends there.

import { hash } from "node:crypto";
import { Refusal } from "../api/errors.ts";
import { NO_BYTES, readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import { type Content, isRequest, type Publication } from "../message/message.ts";
import { PERSISTENT } from "../message/properties.ts";
import { encodeTable, type Field, scalarIn, splitTable } from "../message/table.ts";
import { replyKey } from "../message/workflow/entry.ts";
import { requireName } from "../message/notification.ts";

/** `key` is that of the entry that the message becomes, and is the same for its duplicates. */
export type Signal =
  & { id: string; key: string }
  & ({ kind: "event"; name: string } | { kind: "reply" | "wake" | "cancel" | "retry" });

const CONTROLS = ["wake", "cancel", "retry"] as const;

const HEADERS = [HEADER.run, HEADER.event, HEADER.control];

/** Whether a message is meant for a run that it names, and so is no input. `fields` are its headers. */
export function isSignal(message: Content, fields: Field[], queue: string): boolean {
  return HEADERS.some((name) => (scalarIn(fields, name) ?? undefined) !== undefined) ||
    !!replyIn(message, queue);
}

/** Undefined unless a message is the reply to an invoke that was sent from `queue`. */
export function replyIn(message: Content, queue: string): Signal | undefined {
  // An invoke's request has such a correlationId too, when a workflow invokes itself.
  if (isRequest(message)) return undefined;
  const correlation = readable(message.properties.correlationId ?? "");
  const [, token, id] = /^warren-run:\w+:(\w{32}):(.+)$/s.exec(correlation) ?? [];
  if (!id || correlation !== correlationIdOf(queue, id, token)) return undefined;
  return { kind: "reply", id, key: replyKey(token) };
}

/** Undefined for a message that starts a run. Throws a `Refusal` if its headers make no sense. */
export function signalIn(message: Content, queue: string): Signal | undefined {
  const { headers, messageId } = message.properties;
  const fields = splitTable(headers);
  if (!isSignal(message, fields, queue)) return undefined;
  const reply = replyIn(message, queue);
  if (reply) return reply;
  const [run, event, control] = HEADERS.map((name) => scalarIn(fields, name) ?? undefined);
  const id = requireName(`The header ${HEADER.run}`, run);
  const keyFor = (what: string): string =>
    messageId?.length
      ? hash("sha256", `${what} ${hash("sha256", messageId)}`, "base64url").slice(0, 24)
      : crypto.randomUUID();
  if (control === undefined) {
    const name = requireName(`The header ${HEADER.event}`, event);
    return { kind: "event", id, name, key: keyFor(`event ${name}`) };
  }
  const kind = CONTROLS.find((kind) => kind === control);
  if (kind) return { kind, id, key: keyFor(kind) };
  throw new Refusal("bad_input", `The header ${HEADER.control} must be "cancel" or "retry"`);
}

/** Any RPC server sends this back, so it is all that leads a reply to its run. */
export function correlationIdOf(queue: string, id: string, token: string): string {
  return `warren-run:${hash("sha256", queue).slice(0, 8)}:${token}:${id}`;
}

/** `at` is in milliseconds since 1970. */
export function wakeMessage(queue: string, id: string, at: number): Publication {
  const headers = encodeTable({ [HEADER.run]: id, [HEADER.control]: "wake" });
  const properties = { headers, deliveryMode: PERSISTENT };
  return { target: queue, delay: Math.max(0, at - Date.now()), properties, body: NO_BYTES };
}
