// What hosts send each other, as JSON. Any login with a host's permissions can send anything, and
// later releases may say more, so what does not fit is dropped and unknown fields are ignored.

import { createHash } from "node:crypto";
import { z } from "zod";
import { redact } from "../log/mask.ts";
import { utf8 } from "../message/bytes.ts";

/** Of one message. */
export const MAX_BYTES = 2 * 2 ** 20;

/** How many queues a heartbeat names for each purpose, so that its size does not grow with them. */
export const SAMPLE = 4;

export const nameSchema = z.string().max(512);
const word = z.string().max(64);

export const heartbeatSchema = z.object({
  name: nameSchema,
  version: word,
  /** In milliseconds, which unlike a time needs no clocks to agree. */
  uptime: z.int().nonnegative(),
  /** A hash of its login, and the lowest ids of its queues: see `isSameProject`. */
  login: word,
  queues: z.array(word).max(SAMPLE),
  /** The ids of some of its paused queues, for a host that has missed a notice. */
  paused: z.array(word).max(SAMPLE),
  /** The delay queues that it knows of, one bit each. */
  delayQueues: z.int32().nonnegative(),
});

const messageSchema = z.discriminatedUnion("kind", [
  heartbeatSchema.extend({ kind: z.literal("heartbeat") }),
  z.object({ kind: z.literal("goodbye"), name: nameSchema }),
  z.object({
    kind: z.literal("question"),
    id: z.int(),
    topic: word,
    input: z.unknown().optional(),
  }),
  z.object({
    kind: z.literal("answer"),
    id: z.int(),
    host: nameSchema,
    value: z.unknown().optional(),
    error: z.string().max(1000).optional(),
  }),
]);

export type Heartbeat = z.output<typeof heartbeatSchema>;
export type Message = z.output<typeof messageSchema>;
export type MessageOf<Kind> = Extract<Message, { kind: Kind }>;

/** Throws if it is too large. */
export function encode(message: Message): Uint8Array {
  const hide = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? redact(value) : value;
  const bytes = utf8(JSON.stringify(message, hide));
  if (bytes.length <= MAX_BYTES) return bytes;
  throw new RangeError(`The ${message.kind} takes ${bytes.length} bytes, and ${MAX_BYTES} fit`);
}

export function decode(bytes: Uint8Array): Message | undefined {
  if (bytes.length > MAX_BYTES) return undefined;
  try {
    return messageSchema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    return undefined;
  }
}

/** A short stand-in for a long text, such as a queue's name. */
export function shortId(text: string): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 8);
}

/** Projects may share a vhost. The hosts of one have the same login, or a queue in common. */
export function isSameProject(other: Heartbeat, login: string, ids: ReadonlySet<string>): boolean {
  return other.login === login || other.queues.some((id) => ids.has(id));
}
