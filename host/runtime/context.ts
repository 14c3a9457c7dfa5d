import { CallError } from "../api/call_error.ts";
import type { Context, Log, LogLevel, WorkflowMembers } from "../api/context.ts";
import { PermanentError } from "../api/errors.ts";
import type { HttpRequest, Message } from "../api/message.ts";
import { requireDuration } from "../api/units.ts";
import { Aborter, onAbort } from "../async/abort.ts";
import { readStream } from "../async/read_stream.ts";
import type { Limits } from "../ipc/load.ts";
import type { HostMethod, NestedCall, ParamsOf, ResultOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { Credentials } from "../log/credentials.ts";
import { LOG_LEVELS, type LogRecord } from "../log/record.ts";
import { readable } from "../message/bytes.ts";
import type { OpenedEnvelope } from "../message/envelopes/envelope.ts";
import { httpOf } from "../message/http.ts";
import { type Content, type Publication, toMessage } from "../message/message.ts";
import { notificationHeaders } from "../message/notification.ts";
import type { Failure } from "../message/outcome.ts";
import { checkBodyMode, toPublication } from "../message/outgoing.ts";
import { resultOf } from "../message/read_reply.ts";
import type { Result } from "../message/result.ts";
import { parseTraceparent } from "../message/traceparent.ts";
import { viewOf } from "./context_view.ts";

/** What a call can reach outside itself. */
export interface CallEnvironment extends Limits {
  name: string;
  /** Whether anyone waits for the reply to `message`. */
  isRequest(message: Content): boolean;
  log(record: LogRecord, from: CallContext): void;
  /** Asks the host for something on behalf of the call `id`. Rejects with a `CallError`. */
  ask<Name extends HostMethod>(
    id: number,
    method: Name,
    params: ParamsOf<Name>,
  ): Promise<ResultOf<Name>>;
  /** Starts the call's timeout again, with this many milliseconds. */
  extend?(id: number, timeout: number): void;
  /** The milliseconds for which other calls may have blocked this one. They extend its deadline. */
  stalledFor?(id: number): number;
}

const CALL_MEMBERS = [
  "name",
  "attempt",
  "signal",
  "deadline",
  "log",
  "state",
  "publish",
  "notify",
  "call",
  "send",
  "stream",
] as const;
const MESSAGE_MEMBERS = ["message", "http", "pattern"] as const;

/** Whether each member of `ctx` is enumerable. In a batch, those that throw when read are not. */
const MEMBERS = new Map([...CALL_MEMBERS, ...MESSAGE_MEMBERS].map((name) => [name, true]));
const BATCH_MEMBERS = new Map<keyof CallContext, boolean>([
  ...MEMBERS,
  ...MESSAGE_MEMBERS.map((name) => [name, false] as const),
  ["items", true],
]);

/** The state of one call. Its getters are the members of `ctx`, and its methods are the runtime's. */
export class CallContext implements Omit<Context, keyof WorkflowMembers | "tx"> {
  /** With `config.envelope`, once the input has been decoded. */
  envelope?: OpenedEnvelope;
  /** In a batch, the `ctx` of each message that has a valid input. */
  items?: Context[];
  /** More members of `ctx`, or others in the place of its own, as in a transaction or a workflow. */
  extras?: object;
  readonly #id: number;
  readonly #task: Task;
  readonly #environment: CallEnvironment;
  /** When the call times out, unless other calls hold it up. In milliseconds since 1970. */
  #timeoutAt: number;
  readonly #publications: Publication[] = [];
  #closed = false;
  #onClose?: () => void;
  #controller?: AbortController;
  #message?: Message;
  #state?: Context["state"];
  #credentials?: Credentials;

  constructor(id: number, task: Task, environment: CallEnvironment) {
    this.#id = id;
    this.#task = task;
    this.#environment = environment;
    this.#timeoutAt = Date.now() + environment.timeout;
  }

  /** The function's second argument. */
  toCtx(): Context {
    const members = this.#task.items ? BATCH_MEMBERS : MEMBERS;
    return viewOf<CallContext>(this, members, { ...this.extras }) as CallContext & Context;
  }

  /** Whether anyone reads the result. */
  isRequest(): boolean {
    const isRequest = this.#environment.isRequest(this.#task.message);
    return this.envelope?.isRead?.(isRequest) ?? isRequest;
  }

  abort(reason: Error): void {
    (this.#controller ??= new Aborter()).abort(reason);
  }

  ask<Name extends HostMethod>(method: Name, params: ParamsOf<Name>): Promise<ResultOf<Name>> {
    if (this.#closed) return Promise.reject(new CallError("expired", "The call has ended"));
    return this.#environment.ask(this.#id, method, params);
  }

  /** The function's timeout, in milliseconds. */
  timeout(): number {
    return this.#environment.timeout;
  }

  /** Starts the call's timeout again. For a call whose parts each have a timeout of their own. */
  extend(timeout: number = this.#environment.timeout): void {
    this.#timeoutAt = Date.now() + timeout;
    this.#environment.extend?.(this.#id, timeout);
  }

  /** A caller's deadline is for the start of a stream, and does not limit the rest of it. */
  dropDeadline(): void {
    this.#task.deadline = undefined;
  }

  /** The call's result. What it publishes from now until `close` is still added. */
  resultWith(reply: Content): Result {
    return { reply, publications: this.#publications };
  }

  /** Adds what the message's envelope sends after a success to the call's publications. */
  passOn(reply: Content): Content {
    for (const next of this.envelope?.afterSuccess?.(reply) ?? []) this.#publications.push(next);
    return reply;
  }

  /** Ends the call, which can then neither publish nor call. */
  close(): void {
    this.#closed = true;
    this.#onClose?.();
  }

  /** The fields that identify this call in a log record. */
  logFields(): Record<string, unknown> {
    const { attempt, message: { properties }, trace, items } = this.#task;
    // A batch that throws is run again one message at a time, and those lines explain a failure.
    if (items?.length === 1) return { batch: 1, ...this.forItem(items[0]).logFields() };
    if (items) return { batch: items.length };
    const { messageId, correlationId } = properties;
    const { traceId, spanId } = parseTraceparent(readable(trace?.cause)) ?? {};
    return {
      messageId: readable(messageId),
      correlationId: readable(correlationId),
      attempt,
      traceId,
      spanId,
    };
  }

  /** The context of one message of this batch. */
  forItem(task: Task): CallContext {
    const item = new CallContext(this.#id, task, this.#environment);
    item.#controller = this.#controller ??= new Aborter();
    return item;
  }

  /** The context of a step of this workflow pass. It ends with the pass, if not before. */
  forPart(attempt: number, own: Pick<CallEnvironment, "timeout" | "extend">): CallContext {
    const part = new CallContext(this.#id, { ...this.#task, attempt }, {
      ...this.#environment,
      ...own,
    });
    [part.#state, part.envelope] = [this.state, this.envelope];
    const unsubscribe = onAbort(this.signal, () => {
      part.abort(this.signal.reason);
      part.close();
    });
    part.#onClose = unsubscribe;
    return part;
  }

  /** `text` without the credentials that came in the call's HTTP headers. */
  mask(text: string): string {
    return (this.#credentials ??= new Credentials().add(this.#task)).mask(text);
  }

  maskFailure(failure: Failure): Failure {
    const { message, stack } = failure;
    return { ...failure, message: this.mask(message), stack: stack && this.mask(stack) };
  }

  get name(): string {
    return this.#environment.name;
  }

  get attempt(): number {
    return this.#task.attempt;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new Aborter()).signal;
  }

  get deadline(): number {
    const own = this.#timeoutAt + (this.#environment.stalledFor?.(this.#id) ?? 0);
    return Math.min(own, this.#task.deadline ?? Infinity);
  }

  get state(): Context["state"] {
    return this.#state ??= {};
  }

  get message(): Message {
    this.#refuseInBatch("message");
    return this.#message ??= toMessage(this.#task.message);
  }

  get http(): HttpRequest | undefined {
    this.#refuseInBatch("http");
    return httpOf(this.#task.message);
  }

  get pattern(): unknown {
    this.#refuseInBatch("pattern");
    return this.envelope?.pattern;
  }

  get log(): Log {
    const writer = (level: LogLevel): Log[LogLevel] => (message, fields) =>
      this.#environment.log({ level, message, fields: fields ?? {} }, this);
    return Object.fromEntries(LOG_LEVELS.map((level) => [level, writer(level)])) as Log;
  }

  get publish(): Context["publish"] {
    return (target, value, options = {}) => {
      this.#refuseInBatch("publish");
      if (this.#closed) {
        throw new Error("ctx.publish came after the call had ended; await the code that calls it");
      }
      this.#publications.push(toPublication(target, value, options, this.#environment.maxBody));
    };
  }

  get notify(): Context["notify"] {
    return (workflow, id, event, value) =>
      this.publish(workflow, value, { headers: notificationHeaders(id, event) });
  }

  get send(): Context["send"] {
    return async (target, value, options = {}) => {
      await this.ask("send", toPublication(target, value, options, this.#environment.maxBody));
    };
  }

  get call(): Context["call"] {
    return async <Value>(...call: Parameters<Context["call"]>) => {
      const reply = await this.ask("call", this.#nestedCall(...call));
      return resultOf(reply, this.#environment.maxBody, call[2]?.body) as Value;
    };
  }

  get stream(): Context["stream"] {
    return <Value>(...call: Parameters<Context["call"]>) =>
      readStream<Content, Value>(
        async () => {
          const id = await this.ask("stream", this.#nestedCall(...call));
          return {
            next: () => this.ask("read_stream", id),
            close: () => void this.ask("close_stream", id).catch(() => {}),
          };
        },
        (value) => resultOf(value, this.#environment.maxBody, call[2]?.body) as Value,
        this.signal,
      );
  }

  #nestedCall(...[target, value, options = {}]: Parameters<Context["call"]>): NestedCall {
    const { maxBody } = this.#environment;
    const { timeout = Infinity, body, ...others } = options;
    checkBodyMode(body);
    const request = toPublication(target, value, { persistent: false, ...others }, maxBody);
    const own = timeout === Infinity ? timeout : requireDuration("timeout", timeout);
    const left = Math.min(own, this.deadline - Date.now());
    if (left <= 0 || this.#closed || this.#controller?.signal.aborted) {
      throw new CallError("expired", "ctx.call came after the calling function's time was up");
    }
    return { request, timeout: left };
  }

  #refuseInBatch(member: string): void {
    if (!this.#task.items) return;
    throw new PermanentError(`In a batch, each item has its own: use ctx.items[index].${member}`);
  }
}
