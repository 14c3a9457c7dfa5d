import { CallError } from "../api/call_error.ts";
import { isStatus, messageOf } from "../api/errors.ts";
import type { BodyMode } from "../api/message.ts";
import { decodeBody } from "./body/decode.ts";
import { readable } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { scalarIn, splitTable } from "./table.ts";

/** An error reply is small. One that claims to be more is not inflated to find out. */
const MAX_ERROR_BODY = 2 ** 20;

/** The error that a reply carries, if it is an error reply. */
export function errorIn(reply: Content): CallError | undefined {
  const code = scalarIn(splitTable(reply.properties.headers), HEADER.error);
  if (typeof code !== "string") return undefined;
  const body = Object(valueOf(reply, MAX_ERROR_BODY));
  // NestJS's envelope has its own name for the error.
  const { message = code, id, issues } = Object(body.error ?? body.err);
  return new CallError(code, String(message), { id, issues, status: statusIn(reply) });
}

/** The HTTP status that a function chose for a reply. */
export function statusIn({ properties }: Content): number | undefined {
  const status = scalarIn(splitTable(properties.headers), HEADER.status);
  return isStatus(status, 200) ? status : undefined;
}

/** The value of a reply. An error reply is thrown as a `CallError`. */
export function resultOf(reply: Content, maxBody: number, mode?: BodyMode): unknown {
  const error = errorIn(reply);
  if (error) throw error;
  return valueOf(reply, maxBody, mode);
}

function valueOf({ body, properties }: Content, maxBody: number, mode?: BodyMode): unknown {
  const contentType = readable(properties.contentType);
  const contentEncoding = readable(properties.contentEncoding);
  try {
    return decodeBody(body, { contentType, contentEncoding }, { body: mode, maxBody });
  } catch (error) {
    throw new CallError("bad_output", `Cannot read the reply: ${messageOf(error)}`);
  }
}
