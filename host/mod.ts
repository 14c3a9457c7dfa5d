/** What a function may import from "warren". A function needs none of it to run. */

export { CallError } from "./api/call_error.ts";
export type { Config } from "./api/config.ts";
export type { BatchContext, BatchItem, Context, StepContext } from "./api/context.ts";
export { type ErrorCode, type Issue, PermanentError, RetryError } from "./api/errors.ts";
export type { FinalError, Middleware, OnFailure, OnStop } from "./api/hooks.ts";
export type { HttpRequest } from "./api/message.ts";
export type { Handler, Input, Output } from "./api/inference.ts";
export type { Message, Target } from "./api/message.ts";
export type { CallOptions, PublishOptions } from "./api/message.ts";
export { type Reply, reply } from "./api/reply.ts";
export type { Transaction } from "./api/transaction.ts";
export type { Duration, Size } from "./api/units.ts";
