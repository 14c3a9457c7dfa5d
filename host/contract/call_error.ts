import { type BodyMode, decodeBody } from "./body/mod.ts";
import { readable } from "./bytes.ts";
import { type Issue, messageOf } from "./errors.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { scalarIn, splitTable } from "./table.ts";

/** A call or a send did not succeed. */
export class CallError extends Error {
  override name = "CallError";
  /** The code of the error reply, or one of the caller's own, such as "unavailable". */
  readonly code: string;
  /** The id under which the host logged the cause. Only an error reply has one. */
  readonly id?: string;
  /** Each way in which the input did not fit its schema. */
  readonly issues?: Issue[];

  constructor(
    code: string,
    message: string,
    { id, issues }: Pick<CallError, "id" | "issues"> = {},
  ) {
    super(message);
    this.code = code;
    this.id = id;
    this.issues = issues;
  }
}

/** An error reply is small. One that claims to be more is not inflated to find out. */
const MAX_ERROR_BODY = 2 ** 20;

/** The error that a reply carries, if it is an error reply. */
export function errorIn(reply: Content): CallError | undefined {
  const code = scalarIn(splitTable(reply.properties.headers), HEADER.error);
  if (typeof code !== "string") return undefined;
  // NestJS's envelope calls it `err`.
  const { error, err } = Object(valueOf(reply, MAX_ERROR_BODY));
  const { message = code, id, issues } = Object(error ?? err);
  return new CallError(code, String(message), { id, issues });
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
