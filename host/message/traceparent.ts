/** The fields of a W3C `traceparent`, named as OpenTelemetry names them. */
export interface TraceIds {
  traceId: string;
  spanId: string;
  traceFlags: number;
}

const TRACEPARENT =
  /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-|$)/;

/** Undefined for anything that is not valid, as the standard asks. */
export function parseTraceparent(header: unknown): TraceIds | undefined {
  const match = typeof header === "string" && TRACEPARENT.exec(header.trim().toLowerCase());
  return match
    ? { traceId: match[1], spanId: match[2], traceFlags: parseInt(match[3], 16) }
    : undefined;
}

export function formatTraceparent({ traceId, spanId, traceFlags }: TraceIds): string {
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
}
