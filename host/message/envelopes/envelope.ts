import type { ExchangeType } from "../../api/config.ts";
import type { Issue } from "../../api/errors.ts";
import type { Reply } from "../../api/reply.ts";
import type { Content, Publication } from "../message.ts";
import type { Field } from "../table.ts";

type JsonSchema = Record<string, unknown>;

/** Another framework's way of wrapping a function's input, result and errors in messages. */
export interface Envelope {
  /** Runs in a worker, in place of the usual decoding. Throws a `Refusal`. */
  decode?(message: Content, maxBody: number): unknown;
  /** Runs in a worker. `body` is that of `message`, decoded. Throws a `Refusal` if it does not fit. */
  open(body: unknown, message: Content, sender: Sender): OpenedEnvelope;
  /** The JSON body of an error reply. Runs in the host, since no worker may have seen `request`. */
  wrapError(error: ShownError, request: Content): unknown;
  /** Set if each message is an event that also reports its last outcome to its sender. */
  reporting?: Reporting;
  /** The type that the framework gives to the exchange that it names after a queue. */
  exchangeType?: ExchangeType;
  /** A request's body for the dashboard to offer. */
  example(functionName: string, input: unknown): unknown;
  /** For AsyncAPI: the JSON pointer to each value's schema within the schema of its body. */
  pointer(part: Part): string;
  /** The schema of a body that holds `value`, which is empty if the function has no schema. */
  schema(part: Part, value: JsonSchema): JsonSchema;
}

export type Part = "input" | "result" | "error";

export interface OpenedEnvelope {
  input: unknown;
  /** `ctx.pattern`. */
  pattern: unknown;
  /** Whether anyone reads the result, if that depends on more than the message being a request. */
  isRead?(isRequest: boolean): boolean;
  /** Wraps the function's result for the sender of this message. */
  wrapReply(result: Reply): Reply;
  /** What the message asks to have published after a success. `reply` is from `wrapReply`. */
  afterSuccess?(reply: Content): Publication[];
}

/** The host reads only a message's properties. Whatever needs its body runs in a worker. */
export interface Reporting {
  /** Runs in the host. `fields` are a message's headers. */
  termsOf(fields: Field[]): Terms;
  /** The header of `Terms.expires`, which a replayed dead letter loses. */
  expiryHeader: string;
  /**
   * Runs in the host, and makes the report of a success. `reply` may have been saved for another
   * message with the same key, so what names `request` is added only here.
   */
  wrapSuccess(reply: Content, request: Content): Content;
  /** Runs in a worker, when a message has failed for good. `body` is as for `open`. */
  afterFailure(error: ShownError, body: unknown, message: Content, sender: Sender): FollowUp;
}

/** How a message asks to be treated. Times are in milliseconds since 1970. */
export interface Terms {
  /** Stands for the `messageId`. Messages with one id are duplicates, whatever their bodies. */
  id?: string;
  /** The sender wants no report. */
  silent: boolean;
  notBefore?: number;
  /** No attempt begins from then on. */
  expires?: number;
  /** The milliseconds that an attempt may take, if the function's `timeout` allows as many. */
  timeout?: number;
}

/** What a final failure sends, besides its own report. */
export interface FollowUp {
  /** For those who wait for work that will now never start. Their queues may be gone. */
  reports: Publication[];
  publications: Publication[];
  /** Why some of it is left out. The worker logs this. */
  problem?: string;
}

/** The function that publishes what a message asks for. */
export interface Sender {
  maxBody: number;
  /** The queue for a `type` of message that follows one of `currentType`, if the function knows. */
  queueFor(type: string, currentType: string | undefined): string | undefined;
}

/** A failure, as its caller may see it. */
export interface ShownError {
  code: string;
  message: string;
  /** Names the cause in the log. */
  id: string;
  issues?: Issue[];
  /** The message did not run, because it was past `Terms.expires`. */
  dropped?: true;
}
