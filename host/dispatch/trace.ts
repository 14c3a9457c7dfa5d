// Every attempt is a span of some trace, whether or not anything exports spans.
//
// Without an exporter, Warren writes no `traceparent` of its own: that would name a parent that no
// collector has, and make the sampling decision for services that do export. So the attempt that
// caused a message is named in a header of Warren's, in the same format.

import { randomBytes } from "node:crypto";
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
import { scalarIn } from "../message/table.ts";
import { formatTraceparent, parseTraceparent } from "../message/traceparent.ts";

/** One attempt's place in its trace. */
export interface Trace {
  traceId: string;
  spanId: string;
  /** The span of the attempt, or of the outside caller, that sent the message. */
  parentId?: string;
  /** For the messages that this attempt causes. */
  carrier: Carrier;
  /** Only with an exporter. */
  span?: MessageSpan;
}

const EXPORTING = isTracing();

/** Starts the span of the attempt that is about to be made. */
export function startTrace(original: Original, settings: Settings): Trace {
  const { message, fields, attempt } = original;
  const passedOn = fields.length > 0 ? carrierIn(fields) : undefined;
  const standard = parseTraceparent(passedOn?.traceparent);
  const cause = passedOn && parseTraceparent(scalarIn(fields, HEADER.cause));
  // If the two headers name different traces, a sender has copied Warren's header from an older
  // message, so `traceparent` wins.
  const parent = cause && cause.traceId === (standard ?? cause).traceId ? cause : standard;
  const span = EXPORTING
    ? processSpan(message, settings.queue.name, passedOn ?? {}, {
      "faas.name": settings.name,
      "warren.attempt": attempt,
    })
    : undefined;
  const ids = parseTraceparent(span?.carrier.traceparent) ?? {
    traceId: parent?.traceId ?? original.traceId ?? randomHex(32),
    spanId: randomHex(16),
    traceFlags: 0,
  };
  const carrier = { ...span?.carrier ?? (standard && passedOn), cause: formatTraceparent(ids) };
  return { traceId: ids.traceId, spanId: ids.spanId, parentId: parent?.spanId, carrier, span };
}

/** Random digits are drawn in bulk, since a call to the generator costs more than a whole id. */
let digits = "";
let used = 0;

function randomHex(length: number): string {
  if (used + length > digits.length) [digits, used] = [randomBytes(768).toString("hex"), 0];
  return digits.slice(used, used += length);
}
