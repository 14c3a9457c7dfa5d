import type { Reply } from "../../api/reply.ts";
import type { Content } from "../message.ts";

type JsonSchema = Record<string, unknown>;

/** Another framework's way of wrapping a function's input, result and errors in messages. */
export interface Envelope {
  /** Runs in a worker. `body` is that of `message`, decoded. Throws a `Refusal` if it does not fit. */
  open(body: unknown, message: Content): OpenedEnvelope;
  /** The JSON body of an error reply. Runs in the host, since no worker may have seen `request`. */
  wrapError(error: object, request: Content): unknown;
  /** Takes the error out of what `wrapError` made. Undefined for any other body. */
  unwrapError(body: Record<string, unknown>): unknown;
  /** A request's body for the dashboard to offer. */
  example(functionName: string, input: unknown): unknown;
  /** For AsyncAPI: the JSON pointer to each value's schema within the schema of its body. */
  pointer(part: Part): string;
  schema(part: Part, value: JsonSchema): JsonSchema;
}

export type Part = "input" | "result" | "error";

export interface OpenedEnvelope {
  input: unknown;
  /** `ctx.pattern`. */
  pattern: unknown;
  /** Wraps the function's result for the sender of this message. */
  wrapReply(result: Reply): Reply;
}
