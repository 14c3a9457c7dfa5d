/** What a function may import from "warren". A function needs none of it to run. */

export { CallError } from "./contract/call_error.ts";
export type { Config } from "./contract/config.ts";
export type { BatchContext, BatchItem, Context } from "./contract/context.ts";
export { type ErrorCode, type Issue, PermanentError, RetryError } from "./contract/errors.ts";
export type { HttpRequest } from "./contract/http.ts";
export type { Handler, Input, Output } from "./contract/inference.ts";
export type { Message, Target } from "./contract/message.ts";
export type { CallOptions, PublishOptions } from "./contract/outgoing.ts";
export { type Reply, reply } from "./contract/reply.ts";
export type { Duration, Size } from "./contract/units.ts";
