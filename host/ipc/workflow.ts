// What a host and a worker say to each other about a workflow run.

import { readable, type Reader, type Writer } from "../message/bytes.ts";
import type { Result } from "../message/result.ts";
import {
  decodeEntry,
  encodeEntry,
  type Entry,
  type OperationId,
} from "../message/workflow/entry.ts";

/** What became of a first message in the middleware. Without `run`, the middleware answered it. */
export interface Admission extends Result {
  /** `state` is `ctx.state` in JSON. */
  run?: { id: string; state: string };
}

/** Why a pass has stopped short of the run's end. */
export interface Suspension {
  /** When the run has something to do though no message has come, in milliseconds since 1970. */
  wakeAt?: number;
  /** All the invokes that it waits for. */
  invokes: OperationId[];
  /** The first few operations that it waits for, to show. */
  waiting: string[];
}

/** A pass's new entries. The pass is over if one of them is the end, or with `suspension`. */
export interface Sync {
  entries: Entry[];
  /** The `seen` of the answer before, or 0 to get the whole history. */
  seen: number;
  suspension?: Suspension;
}

/** The answer, once those are in the store: the entries that the pass has not seen. */
export interface Synced {
  entries: Entry[];
  seen: number;
  /** The pass should start no more steps, as when the host is stopping. */
  pause: boolean;
}

export function writeWithEntries(writer: Writer, { entries, ...rest }: Sync | Synced): void {
  writer.long(JSON.stringify(rest));
  for (const entry of entries) writer.long(encodeEntry(entry));
}

export function readWithEntries<Value extends Sync | Synced>(reader: Reader): Value {
  const value = { ...JSON.parse(readable(reader.long())), entries: [] };
  while (!reader.done) value.entries.push(decodeEntry(reader.long()));
  return value;
}
