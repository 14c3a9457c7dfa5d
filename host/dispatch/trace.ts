// Every attempt is a span of some trace, whether or not anything exports spans.
//
// Without an exporter, Warren writes no `traceparent` of its own: that would name a parent that no
// collector has, and make the sampling decision for services that do export. So the attempt that
// caused a message is named in a header of Warren's, in the same format.

import {
  type Carrier,
  carrierIn,
  isTracing,
  type MessageSpan,
  processSpan,
} from "../broker/publish/tracing.ts";
import type { Original } from "../broker/publish/copy.ts";
import type { Settings } from "../config/settings.ts";
import { HEADER } from "../message/header_names.ts";
import { textIn } from "../message/table.ts";
import { parseTraceparent, type TraceIds } from "../message/traceparent.ts";

/** One attempt's place in its trace. As a `Carrier`, it is for the messages that the attempt causes. */
export interface Trace extends Carrier {
  cause: string;
  /** The span of the attempt, or of the outside caller, that sent the message. */
  parentId?: string;
  /** Only with an exporter. */
  span?: MessageSpan;
}

const EXPORTING = isTracing();

/** Starts the span of the attempt that is about to be made. */
export function startTrace(original: Original, settings: Settings): Trace {
  const { message, fields, attempt } = original;
  if (fields.length === 0 && !EXPORTING) return { cause: newSpanIn(original.traceId) };
  const passedOn = carrierIn(fields);
  const standard = parseTraceparent(passedOn.traceparent);
  const sender = parseTraceparent(textIn(fields, HEADER.cause));
  // If the two headers name different traces, a sender has copied Warren's header from an older
  // message, so `traceparent` wins.
  const parent = sender && sender.traceId === (standard ?? sender).traceId ? sender : standard;
  const span = EXPORTING
    ? processSpan(message, settings.queue.name, passedOn, {
      "faas.name": settings.name,
      "warren.attempt": attempt,
    })
    : undefined;
  const cause = span?.carrier.traceparent ?? newSpanIn(parent?.traceId ?? original.traceId);
  const { traceparent, tracestate, baggage } = span?.carrier ?? (standard && passedOn) ?? {};
  return { traceparent, tracestate, baggage, cause, parentId: parent?.spanId, span };
}

export function idsIn(cause: string | undefined): Partial<TraceIds> {
  return parseTraceparent(cause) ?? {};
}

function newSpanIn(traceId: string | undefined): string {
  return `00-${traceId ?? randomDigits(32)}-${randomDigits(16)}-00`;
}

/** Random hex digits are made many at a time, since a call to the generator is slow. */
const entropy = new Uint8Array(4096);
let digits = "";
let used = 0;

function randomDigits(count: number): string {
  if (used + count > digits.length) {
    digits = crypto.getRandomValues(entropy).toHex();
    used = 0;
  }
  return digits.slice(used, used += count);
}
