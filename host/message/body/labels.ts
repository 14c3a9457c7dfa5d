/** The AMQP properties that say how to read a body. */
export interface Labels {
  contentType?: string;
  contentEncoding?: string;
}

export type Compression = "gzip" | "deflate" | "brotli" | "zstd";

/** `contentEncoding` taken apart. Clients use it for compression, for a charset, or for both. */
export interface Encodings {
  compressions: Compression[];
  others: string[];
}

const JSON_TYPE = /^\s*(?:application\/json|[^;\s]+\+json)\s*(?:;|$)/i;
const TEXT_TYPE = /^\s*text\//i;
const PARAMETER = /;\s*([^=;\s]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))/g;
const UNCHANGED = /^(?:|identity|binary|[78]bit)$/;

/** Whether a content type is `application/json` or ends in `+json`, whatever its parameters. */
export function isJsonType(contentType: string | undefined): boolean {
  return contentType === "application/json" || JSON_TYPE.test(contentType ?? "");
}

export function formatOf(contentType: string | undefined): "json" | "text" | "bytes" | "untyped" {
  if (isJsonType(contentType)) return "json";
  if (!contentType?.trim()) return "untyped";
  return TEXT_TYPE.test(contentType) ? "text" : "bytes";
}

export function charsetOf(contentType: string | undefined): string | undefined {
  return parameterOf(contentType, "charset");
}

/** Undefined unless the type is that of a multipart form. */
export function boundaryOf(contentType: string = ""): string | undefined {
  const isForm = /^\s*multipart\/form-data\s*;/i.test(contentType);
  return isForm ? parameterOf(contentType, "boundary") : undefined;
}

function parameterOf(contentType: string | undefined, wanted: string): string | undefined {
  if (!contentType?.includes(";")) return undefined;
  for (const [, name, quoted, bare] of contentType.matchAll(PARAMETER)) {
    if (name.toLowerCase() === wanted) return (quoted ?? bare).trim() || undefined;
  }
}

export function encodingsOf(contentEncoding: string | undefined): Encodings {
  const found: Encodings = { compressions: [], others: [] };
  if (!contentEncoding) return found;
  // Spring joins its compression and charset with a comma or, in older versions, a colon.
  for (const part of contentEncoding.toLowerCase().split(/[,:]/)) {
    const name = part.trim();
    if (name === "gzip" || name === "x-gzip") found.compressions.push("gzip");
    else if (name === "deflate") found.compressions.push(name);
    else if (!UNCHANGED.test(name)) found.others.push(name);
  }
  return found;
}

/** A label or key for an error message. Someone else chose it, so it is kept to one short line. */
export function quoteLabel(label: string): string {
  return JSON.stringify(label.length > 60 ? `${label.slice(0, 60)}...` : label);
}
