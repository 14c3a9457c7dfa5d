/**
 * Every header that Warren adds. Messages wait in queues with these for years, so a name or
 * meaning changes only with a migration. docs/guarantees.md describes each.
 */
export const HEADER = {
  // On what a function publishes or calls.
  cause: "warren-cause",

  // On a request.
  deadline: "warren-deadline",
  accept: "warren-accept",
  callers: "warren-callers",
  served: "warren-served",
  /** Its `correlationId`, if the caller can read a stream. On a reply, a `StreamKind`. */
  stream: "warren-stream",

  // On a reply.
  status: "warren-status",
  /** The content type that a function chose for a stream, whose values have been collected. */
  streamType: "warren-stream-type",

  // On each message of a stream.
  sequence: "warren-sequence",

  // From the gateway.
  http: "warren-http",
  httpHeaders: "warren-http-headers",

  // To a workflow's run.
  run: "warren-run",
  event: "warren-event",
  control: "warren-control",
  // On an error reply.
  errorSource: "warren-error-source",
  retryAfter: "warren-retry-after",

  // On a copy: a retry, a dead letter or a replay.
  queue: "warren-queue",
  exchange: "warren-exchange",
  routingKey: "warren-routing-key",
  expiration: "warren-expiration",
  userId: "warren-user-id",
  deliveryMode: "warren-delivery-mode",
  nextAttempt: "warren-next-attempt",
  failingSince: "warren-failing-since",
  traceId: "warren-trace-id",
  redelivered: "warren-redelivered",
  position: "warren-position",

  // On a dead letter. An error reply has `error` and `failedAt` too.
  error: "warren-error",
  errorMessage: "warren-error-message",
  errorId: "warren-error-id",
  attempts: "warren-attempts",
  function: "warren-function",
  host: "warren-host",
  failedAt: "warren-failed-at",
  reader: "warren-reader",

  // On the wrapper in which a message waits.
  due: "warren-due",
  toExchange: "warren-to-exchange",
  toKey: "warren-to-key",
  properties: "warren-properties",
  tries: "warren-tries",
  sender: "warren-sender",
  refusals: "warren-refusals",
} as const;

/** On a copy, this goes before the name of a header that could not be carried over as it was. */
export const SET_ASIDE = "warren-original-";
