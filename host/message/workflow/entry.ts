// One record in a run's history. Histories outlive a release, so these shapes and their bytes change
// only with a migration.

import { decodeBody } from "../body/mod.ts";
import { UnreadableBody } from "../body/unreadable.ts";
import { NO_BYTES, readable, Reader, Writer } from "../bytes.ts";
import type { Content, Publication } from "../message.ts";
import type { Failure } from "../outcome.ts";
import { readResult, writeResult } from "../result.ts";
import { MAX_VALUE } from "./limits.ts";

export type OperationType = "step" | "sleep" | "waitFor" | "invoke" | "undo" | "hook";

/** Names an operation within its run, as "step 1 charge": its type, a count from 1, and its name. */
export type OperationId = string;

export type EndState = "done" | "failed" | "cancelled";

/** What a pass records. Times are in milliseconds since 1970. */
export type PassRecord =
  /** A sleep, wait or invoke has begun. An invoke has a `token`, and its request as a publication. */
  | { kind: "began"; operation: OperationId; until?: number; token?: string }
  /** An attempt is about to be made at a step whose effect a run that closes has to know of. */
  | { kind: "started"; operation: OperationId }
  /** An attempt has failed, and `attempt` is due at `until`. Without `since`, its pass had died. */
  | {
    kind: "retry";
    operation: OperationId;
    failure: Failure;
    attempt: number;
    until: number;
    since?: number;
  }
  /** The value is the content, or that of the event or reply whose key is `from`. */
  | { kind: "done"; operation: OperationId; from?: string; undo?: boolean; since?: number }
  | { kind: "failed"; operation: OperationId; failure: Failure; undo?: boolean; since?: number }
  | { kind: "timed_out"; operation: OperationId }
  /** Only steps in doubt still run, and then the undos. A retry of the run would try `redo` again. */
  | { kind: "closing"; state: "failed" | "cancelled"; failure: Failure; redo: OperationId[] }
  /** A run that is done has its result as the content. */
  | { kind: "end"; state: EndState; failure?: Failure };

/** What a host records. */
export type HostRecord =
  /** The content is the first message. `seed` makes this run's keys differ from any other's. */
  | {
    kind: "start";
    id: string;
    seed: string;
    exchange: string;
    routingKey: string;
    state: string;
  }
  | { kind: "event"; name: string }
  /** Its key is `replyKey` of its invoke's token. */
  | { kind: "reply" }
  /** The content is a request that waits for the run's end. */
  | { kind: "caller" }
  | { kind: "cancel" }
  /** Someone has asked for a run that has ended to be tried again. */
  | { kind: "reopen" }
  /** A pass has died, with whatever steps it was running. */
  | { kind: "crash"; failure: Failure };

export type Entry<Record = PassRecord | HostRecord> = Record & {
  /** Unique within the run. */
  key: string;
  at: number;
  content: Content;
  /** To be sent once the entry is in the store. */
  publications: Publication[];
};

export const NO_CONTENT: Content = { properties: {}, body: NO_BYTES };

export function entryOf<Record extends PassRecord | HostRecord>(
  record: Record,
  parts: Partial<Entry<unknown>> = {},
): Entry<Record> {
  const { key = crypto.randomUUID(), content = NO_CONTENT, publications = [] } = parts;
  return { ...record, key, at: Date.now(), content, publications };
}

export function operationId(type: OperationType, count: number, name: string): OperationId {
  return `${type} ${count} ${name}`;
}

export function partsOf(id: OperationId): { type: OperationType; count: number; name: string } {
  const [type, count] = id.split(" ", 2);
  const name = id.slice(type.length + count.length + 2);
  return { type: type as OperationType, count: Number(count), name };
}

export function undoOf(step: OperationId): OperationId {
  return step.replace("step", "undo");
}

export function replyKey(token: string): string {
  return `reply:${token}`;
}

/** A step's result or an event, as the code gets it. Throws a `Refusal` if it cannot be read. */
export function valueIn({ body, properties }: Content): unknown {
  const contentType = readable(properties.contentType);
  const contentEncoding = readable(properties.contentEncoding);
  try {
    return decodeBody(body, { contentType, contentEncoding }, { maxBody: MAX_VALUE });
  } catch (error) {
    // `config.body` applies only to a run's input.
    throw UnreadableBody.withoutAdvice(error);
  }
}

/** The bytes that count towards `MAX_HISTORY`. */
export function sizeOf(
  { content, publications, failure }: Pick<Entry, "content" | "publications"> & {
    failure?: Failure;
  },
): number {
  const bytes = ({ body, properties }: Content): number =>
    body.length + (properties.headers?.length ?? 0);
  const text = failure ? 200 + failure.message.length + (failure.stack?.length ?? 0) : 0;
  return publications.reduce((sum, one) => sum + bytes(one), bytes(content) + text);
}

const scratch = new Writer();

export function encodeEntry({ content, publications, ...record }: Entry): Uint8Array {
  writeResult(scratch.reset().long(JSON.stringify(record)), { reply: content, publications });
  return scratch.take();
}

export function decodeEntry(bytes: Uint8Array): Entry {
  const reader = new Reader(bytes);
  const record = JSON.parse(readable(reader.long()));
  const { reply, publications } = readResult(reader);
  return { ...record, content: reply, publications };
}
