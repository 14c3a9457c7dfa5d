// What the host and a worker say to each other. Both run the same release, so this can change.

import type { BodyMode } from "../api/message.ts";
import { readable, type Reader, type Writer } from "../message/bytes.ts";
import type { Received } from "../message/message.ts";
import { readContent, writeContent } from "../message/result.ts";

export const TO_WORKER = {
  /** JSON: a `Load`. */
  load: 1,
  /** A `Task`. */
  run: 2,
  /** The call's message has gone back to the broker. */
  abort: 3,
  ping: 4,
  /** The `Content` of the reply to a nested call. */
  answer: 5,
  /** JSON: `{ code, message }` of a nested call that got no reply. */
  unanswered: 6,
  /** End now, after sending off any spans. */
  exit: 7,
} as const;

export const TO_HOST = {
  /** JSON: the function's `config`, as `toPortable` writes it, and its `schemas`. */
  loaded: 1,
  /** JSON: a `Failure`. */
  unloadable: 2,
  /** The id counts calls that have begun. Then the microseconds for which they held the thread. */
  started: 3,
  /** The reply's `Content`, then any `Publication`s. */
  returned: 4,
  /** JSON: a `Failure`. */
  failed: 5,
  /** As `failed`, but the call's code is still running. */
  abandoned: 6,
  /** An abandoned call's code has ended. */
  stopped: 7,
  /** The id is the microseconds of work since the last pong. */
  pong: 8,
  /** Send this worker no more calls. */
  retire: 9,
  /** The id of the calling call, a timeout, and a `Publication`. */
  call: 10,
} as const;

/** The part of `Settings` that a worker applies. */
export interface Limits {
  body?: BodyMode;
  timeout: number;
  maxBody: number;
}

/** Replaces what Deno would find on disk. */
export interface Overlay {
  /** For each importing module's URL, where each of its specifiers leads. */
  resolutions: Record<string, Record<string, string>>;
  /** The packages and remote modules that the function's own modules import. */
  external: string[];
  /** For a module's URL, the URL to import in its place. A `require` is not affected. */
  aliases: Record<string, string>;
  /** For a module's URL, its JavaScript or JSON, or its WebAssembly in base64. */
  sources: Record<string, { format: "module" | "commonjs" | "json" | "wasm"; source: string }>;
}

export interface Load extends Limits {
  name: string;
  url: string;
  /** Variables that Deno needed in order to start, and that the function was not granted. */
  hidden: string[];
  /** Variables to set once Deno has started. */
  late: Record<string, string>;
  /** Variables that read as unset for want of a grant. The worker reports a read of one. */
  withheld: string[];
  /** The function's own code imports node:child_process. */
  spawns: boolean;
  overlay?: Overlay;
  /** Report the `JsonSchemas` too. */
  describe?: boolean;
}

/** A function's `input` and `output` in JSON Schema, where their library can say them so. */
export interface JsonSchemas {
  input?: Record<string, unknown>;
  output?: Record<string, unknown>;
}

/** One attempt at one message. */
export interface Task {
  message: Received;
  attempt: number;
  /** When the caller stops waiting, in milliseconds since 1970. */
  deadline?: number;
  /** The caller reads JSON, whatever the request's content type. */
  wantsJson: boolean;
  /** The span that the call runs in. */
  trace?: { traceparent?: string };
  /** In place of a plain call. The body of the reply is then for the host: see keys.ts, batch.ts. */
  purpose?: "keys" | "batch";
  /** The messages of a batch. */
  items?: Task[];
}

const PURPOSES = [undefined, "keys", "batch"] as const;

export function writeTask(writer: Writer, task: Task): void {
  const { message, attempt, deadline, wantsJson, trace, purpose, items } = task;
  writer.u8(PURPOSES.indexOf(purpose)).u16(items?.length ?? 0);
  if (items) { for (const item of items) writeTask(writer, item); }
  writer.u8(Number(message.redelivered)).u8(Number(wantsJson)).u32(attempt);
  writer.u8(Number(deadline !== undefined));
  if (deadline !== undefined) writer.view(8).setFloat64(0, deadline);
  writer.long(trace?.traceparent ?? "");
  writeContent(writer.long(message.exchange).long(message.routingKey), message);
}

export function readTask(reader: Reader): Task {
  const purpose = PURPOSES[reader.u8()];
  const count = reader.u16();
  const items = count > 0 ? Array.from({ length: count }, () => readTask(reader)) : undefined;
  const redelivered = reader.u8() === 1;
  const wantsJson = reader.u8() === 1;
  const attempt = reader.u32();
  const deadline = reader.u8() === 1 ? reader.view(8).getFloat64(0) : undefined;
  const parent = reader.long();
  const trace = parent.length > 0 ? { traceparent: readable(parent) } : undefined;
  const [exchange, routingKey] = [reader.long(), reader.long()];
  const { properties, body } = readContent(reader);
  const message = { exchange, routingKey, redelivered, properties, body };
  return { message, attempt, deadline, wantsJson, trace, purpose, items };
}

export function writeJson(writer: Writer, value: unknown): void {
  writer.long(JSON.stringify(value));
}

export function readJson(reader: Reader): unknown {
  return JSON.parse(readable(reader.long()));
}

/** Starts a line of a worker's output that the runtime wrote, in JSON. */
export const LOG_MARK = "\x1e";

/** The longest line of output that the host keeps, in bytes. */
export const MAX_LOG_LINE = 64 * 1024;
