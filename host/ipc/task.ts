import type { Text } from "../api/message.ts";
import type { Reader, Writer } from "../message/bytes.ts";
import type { ShownError } from "../message/envelopes/envelope.ts";
import type { Content, Received } from "../message/message.ts";
import type { Failure } from "../message/outcome.ts";
import { readContent, writeContent } from "../message/result.ts";

/** One attempt at one message. */
export interface Task {
  message: Received;
  attempt: number;
  /** When the caller stops waiting, in milliseconds since 1970. */
  deadline?: number;
  /** The function must not start after this, in milliseconds since 1970. */
  expires?: number;
  /** The milliseconds that the message allows its function: see `timeoutOf`. */
  timeout?: number;
  /** The caller reads JSON, whatever the request's content type. */
  wantsJson: boolean;
  /** `cause` names the span that the call runs in, in the form of a `traceparent`. */
  trace?: { cause?: Text };
  /** The messages of a batch. */
  items?: Task[];
  /** For `onFailure`: why the message has failed. */
  failure?: Failure;
  /** For `follow_up`: the failure as others may see it. */
  error?: ShownError;
  /** For `pass_on`: the result of the run that the message has joined. */
  reply?: Content;
}

/** A rerun belongs to an attempt that may have done half of its work, so it cannot expire. */
export function asRerun<Rerun extends Task>(task: Rerun): Rerun {
  return { ...task, expires: undefined, items: task.items?.map(asRerun) };
}

export function writeTask(writer: Writer, task: Task): void {
  const { message, attempt, deadline, expires, timeout, wantsJson, trace, items } = task;
  writer.u16(items?.length ?? 0);
  items?.forEach((item) => writeTask(writer, item));
  writer.u8(Number(message.redelivered)).u8(Number(wantsJson)).u32(attempt);
  writer.u64(deadline ?? 0).u64(expires ?? 0).u32(timeout ?? 0).long(trace?.cause ?? "");
  writeContent(writer.long(message.exchange).long(message.routingKey), message);
}

export function readTask(reader: Reader): Task {
  const count = reader.u16();
  const items = count > 0 ? Array.from({ length: count }, () => readTask(reader)) : undefined;
  const redelivered = reader.u8() === 1;
  const wantsJson = reader.u8() === 1;
  const attempt = reader.u32();
  const deadline = reader.u64() || undefined;
  const expires = reader.u64() || undefined;
  const timeout = reader.u32() || undefined;
  const parent = reader.long();
  const trace = parent.length > 0 ? { cause: parent } : undefined;
  const exchange = reader.long();
  const routingKey = reader.long();
  const { properties, body } = readContent(reader);
  const message = { exchange, routingKey, redelivered, properties, body };
  return { message, attempt, deadline, expires, timeout, wantsJson, trace, items };
}
