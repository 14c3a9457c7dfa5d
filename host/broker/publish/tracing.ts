// Spans for messages, by OpenTelemetry's messaging conventions. With no exporter, nothing is
// recorded, and a trace that a caller began still travels on in the headers.

import {
  type Attributes,
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { Headers } from "../../api/message.ts";
import { readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import {
  type Content,
  type Publication,
  type Received,
  routeOf,
  routeTo,
} from "../../message/message.ts";
import { type Field, splitTable, textIn } from "../../message/table.ts";
import { formatTraceparent, parseTraceparent } from "../../message/traceparent.ts";

/** The headers that carry a trace. Warren reads the first, and passes the others on. */
export interface Carrier {
  traceparent?: string;
  tracestate?: string;
  baggage?: string;
  /** The attempt that is sending, in the form of a `traceparent`. See dispatch/trace.ts. */
  cause?: string;
}

/** What the standards allow for each of the headers that are only passed on. */
const MAX_PASSED_ON = 8192;

const tracer = trace.getTracer("warren");

/** Whether this process makes spans of its own. */
export function isTracing(): boolean {
  // A span that is never ended is never exported.
  return isSpanContextValid(tracer.startSpan("", {}, ROOT_CONTEXT).spanContext());
}

/** `header` gives a header's value by its name. */
export function carrierOf(header: (name: string) => string | null | undefined): Carrier {
  return {
    traceparent: ifShort(header("traceparent")),
    tracestate: ifShort(header("tracestate")),
    baggage: ifShort(header("baggage")),
  };
}

function ifShort(text: string | null | undefined): string | undefined {
  return typeof text === "string" && text.length <= MAX_PASSED_ON ? text : undefined;
}

export function carrierIn(fields: readonly Field[]): Carrier {
  return carrierOf((name) => textIn(fields, name));
}

/** `carrier` with the active span, if there is one, as the parent. */
export function underActiveSpan(carrier: Carrier): Carrier {
  const ids = trace.getActiveSpan()?.spanContext();
  if (!ids || !isSpanContextValid(ids)) return carrier;
  return { ...carrier, traceparent: formatTraceparent(ids) };
}

/** One operation on one message. */
export class MessageSpan {
  /** For whatever this operation causes. It has no `traceparent` if there is no trace. */
  readonly carrier: Carrier;
  readonly #span: Span;

  constructor(
    name: string,
    kind: SpanKind,
    describe: () => Attributes,
    parent: Carrier,
    fallback = ROOT_CONTEXT,
  ) {
    const ids = parseTraceparent(parent.traceparent);
    const within = ids ? trace.setSpanContext(ROOT_CONTEXT, { ...ids, isRemote: true }) : fallback;
    const attributes = { "messaging.system": "rabbitmq" };
    this.#span = tracer.startSpan(name, { kind, attributes }, within);
    // Describing a message decodes its ids, which is wasted on a span that nothing exports.
    if (this.isRecording) this.#span.setAttributes(describe());
    const own = this.#span.spanContext();
    this.carrier = isSpanContextValid(own)
      ? { ...parent, traceparent: formatTraceparent(own) }
      : {};
  }

  get isRecording(): boolean {
    return this.#span.isRecording();
  }

  /** Only an error's code is recorded, since its text can hold secrets. */
  end(errorCode?: string): void {
    if (!this.isRecording) return;
    if (errorCode !== undefined) {
      this.#span.setAttribute("error.type", errorCode).setStatus({ code: SpanStatusCode.ERROR });
    }
    this.#span.end();
  }
}

export function processSpan(
  message: Received,
  queue: string,
  parent: Carrier,
  more: Attributes,
): MessageSpan {
  return new MessageSpan(`process ${queue}`, SpanKind.CONSUMER, () => ({
    ...describe(message, "process", { ...routeOf(message), queue }),
    ...more,
  }), parent);
}

/**
 * Runs `send` in a span, and gives it the headers that put the message in that span. The span's
 * parent is the message's own `traceparent`, or else `parent`'s, or else the active span. `codeOf`
 * names a result's error.
 */
export function sendInSpan<Result>(
  publication: Publication,
  kind: "call" | "event",
  parent: Carrier | undefined,
  send: (headers: Headers) => Promise<Result>,
  codeOf: (result: Result) => string | undefined = () => undefined,
): Promise<Result> {
  const { target, properties } = publication;
  const own = properties.headers && carrierIn(splitTable(properties.headers));
  const inherited = own?.traceparent ? own : parent ?? {};
  // With an exporter, every attempt has a `traceparent`. So there is no span to make for this one.
  if (inherited.cause && !inherited.traceparent) return send({ [HEADER.cause]: inherited.cause });
  const destination = routeTo(target);
  const span = new MessageSpan(
    // A span's name must have few values, and a key on an exchange can hold an id.
    `send ${destination.exchange || destinationName(destination)}`,
    kind === "call" ? SpanKind.CLIENT : SpanKind.PRODUCER,
    () => describe(publication, "send", destination),
    inherited,
    context.active(),
  );
  const { traceparent, tracestate, baggage } = span.carrier;
  const sent = send({ traceparent, tracestate, baggage, [HEADER.cause]: parent?.cause });
  if (span.isRecording) {
    sent.then(
      (result) => span.end(codeOf(result)),
      (error) => span.end(String(Object(error).code ?? Object(error).name)),
    );
  }
  return sent;
}

/** Only a consumer knows the queue. */
interface Destination {
  exchange: string;
  routingKey?: string;
  queue?: string;
}

/** The convention for RabbitMQ: `exchange:key:queue`, without empty parts or a repeat of the key. */
function destinationName({ exchange, routingKey, queue }: Destination): string {
  const parts = [exchange, routingKey, queue === routingKey ? "" : queue];
  return parts.filter(Boolean).join(":") || "amq.default";
}

function describe(
  { properties, body }: Content,
  operation: string,
  destination: Destination,
): Attributes {
  const attributes = {
    "messaging.operation.name": operation,
    "messaging.operation.type": operation,
    "messaging.destination.name": destinationName(destination),
    "messaging.rabbitmq.destination.routing_key": destination.routingKey || undefined,
    "messaging.message.id": readable(properties.messageId),
    "messaging.message.conversation_id": readable(properties.correlationId),
    "messaging.message.body.size": body.length,
  };
  return Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== undefined));
}
