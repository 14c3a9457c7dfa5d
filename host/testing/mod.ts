/**
 * Runs a function in a plain `deno test`, with no broker and no worker, through the same decoding,
 * validation and encoding as the host. Permissions, memory and flow control do not apply.
 */

import { CallError } from "../api/call_error.ts";
import { type Issue, messageOf } from "../api/errors.ts";
import type { FunctionFile, ResultOf } from "../api/inference.ts";
import type { Headers, HttpRequest, MessageOptions, Target } from "../api/message.ts";
import { unlessAborted } from "../async/abort.ts";
import { fromPortable, toPortable } from "../config/portable.ts";
import { toSettings } from "../config/to_settings.ts";
import type { HostMethod, NestedCall, ParamsOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import type { LogRecord } from "../log/record.ts";
import { decodeBody } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import { toAmqpHeaders } from "../message/http.ts";
import type { Content, Publication } from "../message/message.ts";
import { type Outcome, timeoutFailure } from "../message/outcome.ts";
import { toPublication, toReply } from "../message/outgoing.ts";
import { statusIn } from "../message/read_reply.ts";
import { encodeValue } from "../message/stream.ts";
import { decodeTable } from "../message/table.ts";
import { invokeBatch } from "../runtime/batch.ts";
import { CallContext, type CallEnvironment } from "../runtime/context.ts";
import { type FunctionModule, functionOf } from "../runtime/exports.ts";
import { failureOf } from "../runtime/failure.ts";
import { invoke } from "../runtime/invoke.ts";

export interface RunOptions extends MessageOptions {
  /** `ctx.name`. Default: "test". */
  name?: string;
  /** Send the input as an event, whose result nobody reads. Default: as a request. */
  event?: boolean;
  attempt?: number;
  exchange?: string;
  routingKey?: string;
  /** `ctx.http`. What is left out is empty. */
  http?: Partial<HttpRequest>;
  /**
   * Stand-ins for `ctx.call` and `ctx.stream`, by queue, function or exchange name. Any other is
   * `unroutable`.
   */
  // deno-lint-ignore no-explicit-any
  calls?: Record<string, (input: any) => unknown>;
}

/** A message that left the function. */
export interface Sent {
  /** The body, as a receiver would decode it. Bytes, if its content type does not say how. */
  value: unknown;
  body: Uint8Array;
  contentType?: string;
  headers: Headers;
}

export interface Run<Result = unknown> {
  /** What a caller would get: of a stream, an array of its values. Undefined if it failed. */
  result?: Result;
  /** The HTTP status that the function chose, for its result or its `PermanentError`. */
  status?: number;
  reply?: Sent;
  /** `permanent`: an event would go straight to the dead letters. `after` is a RetryError's wait. */
  error?: { code: string; message: string; permanent: boolean; after?: number; issues?: Issue[] };
  /** Empty if it failed. `delay` is in milliseconds. */
  published: (Sent & { target: Target; delay: number })[];
  /** What `ctx.send` has sent, whether or not the function then failed. */
  sent: Run["published"];
  called: (Sent & { target: Target })[];
  logs: LogRecord[];
}

type Recorded = Pick<Run, "sent" | "called" | "logs">;

/**
 * `file` is the function's whole module: `import * as fib from "./fib.ts"`. A string goes as text,
 * bytes as they are, `FormData` and `URLSearchParams` as forms, and anything else as JSON. Throws
 * only if the function's `config` is not valid.
 */
export async function run<File extends FunctionFile>(
  file: File,
  input?: unknown,
  options: RunOptions = {},
): Promise<Run<ResultOf<File>>> {
  const [only] = await runAll(functionOf(file), [input], options);
  return only as Run<ResultOf<File>>;
}

/** For a function that has `batch`: one call, and a `Run` for each input. They share their logs. */
export function runBatch(
  file: FunctionFile,
  inputs: unknown[],
  options: RunOptions = {},
): Promise<Run[]> {
  const module = functionOf(file);
  if (!module.config?.batch) throw new TypeError("This function has no config.batch: use run");
  return runAll(module, inputs, options);
}

async function runAll(
  module: FunctionModule,
  inputs: unknown[],
  options: RunOptions,
): Promise<Run[]> {
  const { name = "test", calls = {}, event = false, ...message } = options;
  const settings = toSettings(name, fromPortable(toPortable(module.config)));
  const recorded: Recorded = { sent: [], called: [], logs: [] };
  const timers: ReturnType<typeof setTimeout>[] = [];
  const streams: AsyncIterator<Content, undefined>[] = [];
  const call = <Result>(
    { request, timeout }: NestedCall,
    answer: Promise<Result>,
  ): Promise<Result> => {
    recorded.called.push({ ...sent(request), target: request.target });
    const callTimeout = new AbortController();
    const late = new CallError("timeout", "The stand-in gave no reply in time");
    // A call with no timeout of its own ends with the function's.
    if (timeout < context.deadline - Date.now()) {
      timers.push(setTimeout(() => callTimeout.abort(late), timeout));
    }
    return unlessAborted(answer, callTimeout.signal);
  };
  const services: { [Name in HostMethod]?: (params: ParamsOf<Name>) => unknown } = {
    call: (nested) => call(nested, standIn(calls, nested.request)),
    send: (publication) => recorded.sent.push(published(publication)),
    stream: (nested) =>
      call(nested, Promise.resolve(streams.push(streamStandIn(calls, nested.request)) - 1)),
    read_stream: async (id) => (await streams[id].next()).value,
    close_stream: (id) => streams[id].return?.(),
  };
  const environment: CallEnvironment = {
    ...settings,
    isRequest: () => settings.reply && !event,
    log: (record) => void recorded.logs.push(record),
    ask: async (_, method, params) => await services[method]!(params) as never,
  };
  const tasks = await Promise.all(
    inputs.map((input) => taskOf(input, message, settings.queue.name)),
  );
  const task = { ...tasks[0], items: settings.batch && tasks };
  const context = new CallContext(0, task, environment);
  const attempt = async (): Promise<Outcome[]> => {
    if (settings.batch) return (await invokeBatch(module, task, context, settings)).outcomes;
    const result = await invoke(module, task, context, settings);
    context.close();
    return [{ kind: "returned", ...result }];
  };

  const timedOut = timeoutFailure(settings.timeout);
  const late = new DOMException(timedOut.message, "TimeoutError");
  timers.push(setTimeout(() => context.abort(late), settings.timeout));
  const outcomes = await unlessAborted(attempt(), context.signal).catch((thrown) => {
    const failure = thrown === late ? timedOut : failureOf(thrown);
    return tasks.map((): Outcome => ({ kind: "failed", failure }));
  }).finally(() => timers.forEach((timer) => clearTimeout(timer)));
  return outcomes.map((outcome) => ({ ...recorded, ...report(outcome) }));
}

async function taskOf(input: unknown, options: RunOptions, queue: string): Promise<Task> {
  if (input instanceof FormData || input instanceof URLSearchParams) {
    const form = new Response(input);
    const contentType = form.headers.get("content-type")!;
    return taskOf(await form.bytes(), { contentType, ...options }, queue);
  }
  const { attempt = 1, exchange = "", routingKey = queue, http, ...rest } = options;
  const httpHeaders = http &&
    toAmqpHeaders({ method: "POST", path: "/", params: {}, query: {}, headers: {}, ...http });
  const { properties, body } = toPublication(queue, input, {
    ...rest,
    headers: { ...rest.headers, ...httpHeaders },
  }, Infinity);
  const message = { exchange, routingKey, redelivered: false, properties, body };
  return { message, attempt, wantsJson: true };
}

function report(outcome: Outcome): Omit<Run, keyof Recorded> {
  if (outcome.kind === "returned") {
    const reply = sent(outcome.reply);
    const status = statusIn(outcome.reply);
    return { result: reply.value, status, reply, published: outcome.publications.map(published) };
  }
  const { code, message, permanent, after, issues, status } =
    (outcome as Outcome & { kind: "failed" }).failure;
  return { error: { code, message, permanent, after, issues }, status, published: [] };
}

type StandIns = NonNullable<RunOptions["calls"]>;

async function standIn(calls: StandIns, request: Publication): Promise<Content> {
  try {
    const result = await standInFor(calls, request);
    return toReply(isIterable(result) ? await Array.fromAsync(result) : result, true, Infinity);
  } catch (thrown) {
    throw toCallError(thrown);
  }
}

async function* streamStandIn(
  calls: StandIns,
  request: Publication,
): AsyncGenerator<Content, undefined> {
  try {
    const result = await standInFor(calls, request);
    if (isIterable(result)) {
      for await (const value of result) yield encodeValue(value, Infinity);
    } else if (result !== undefined) yield toReply(result, true, Infinity);
  } catch (thrown) {
    throw toCallError(thrown);
  }
}

function standInFor(calls: StandIns, request: Publication): unknown {
  const name = typeof request.target === "string" ? request.target : request.target.exchange;
  if (Object.hasOwn(calls, name)) return calls[name](sent(request).value);
  throw new CallError(
    "unroutable",
    `Nothing stands in for "${name}". Add it to the option "calls"`,
  );
}

function isIterable(result: unknown): result is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(result);
}

function toCallError(thrown: unknown): CallError {
  if (thrown instanceof CallError) return thrown;
  const { code, status } = failureOf(thrown);
  return new CallError(code, messageOf(thrown), { status });
}

function published(publication: Publication): Run["published"][0] {
  return { ...sent(publication), target: publication.target, delay: publication.delay };
}

function sent({ body, properties }: Content): Sent {
  const contentType = readable(properties.contentType);
  const shown = { body, contentType, headers: decodeTable(properties.headers) };
  try {
    return { value: decodeBody(body, { contentType }, { maxBody: Infinity }), ...shown };
  } catch {
    return { value: body, ...shown };
  }
}
