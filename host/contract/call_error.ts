import { decodeBody } from "./body/mod.ts";
import { readable } from "./bytes.ts";
import { messageOf } from "./errors.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { isRecord, scalarIn, splitTable } from "./table.ts";

/** A call or a send did not succeed. */
export class CallError extends Error {
  override name = "CallError";

  constructor(
    /** The code of the error reply, or one of the caller's own, such as "unroutable". */
    readonly code: string,
    message: string,
    /** The id under which the host logged the cause. Only an error reply has one. */
    readonly id?: string,
  ) {
    super(message);
  }
}

/** The error that a reply carries, if it is an error reply. */
export function errorIn(reply: Content): CallError | undefined {
  const code = scalarIn(splitTable(reply.properties.headers), HEADER.error);
  if (typeof code !== "string") return undefined;
  const value = valueOf(reply, Infinity);
  const { message, id } = isRecord(value) && isRecord(value.error)
    ? value.error
    : { id: null, message: code };
  return new CallError(code, String(message), typeof id === "string" ? id : undefined);
}

/** The value of a reply. An error reply is thrown as a `CallError`. */
export function resultOf(reply: Content, maxBody: number): unknown {
  const error = errorIn(reply);
  if (error) throw error;
  return valueOf(reply, maxBody);
}

function valueOf({ body, properties }: Content, maxBody: number): unknown {
  const contentType = readable(properties.contentType);
  const contentEncoding = readable(properties.contentEncoding);
  try {
    return decodeBody(body, { contentType, contentEncoding }, { maxBody });
  } catch (error) {
    throw new CallError("bad_output", `Cannot read the reply: ${messageOf(error)}`);
  }
}
