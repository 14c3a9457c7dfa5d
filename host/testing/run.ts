// One attempt at one function, through the same decoding, validation and encoding as in a worker.

import { CallError } from "../api/call_error.ts";
import { type Issue, messageOf } from "../api/errors.ts";
import type { FunctionFile, ResultOf } from "../api/inference.ts";
import type { HttpRequest, MessageOptions, Target } from "../api/message.ts";
import { unlessAborted } from "../async/abort.ts";
import { type FunctionModule, functionOf } from "../config/exports.ts";
import { fromPortable, toPortable } from "../config/portable.ts";
import { waitBeforeAttempt } from "../config/retry_policy.ts";
import { toSettings } from "../config/to_settings.ts";
import type { HostMethod, ItemOutcome, NestedCall, ParamsOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import type { LogRecord } from "../log/record.ts";
import { reportingOf } from "../message/envelopes/mod.ts";
import { toAmqpHeaders } from "../message/http.ts";
import type { Content, Publication } from "../message/message.ts";
import { type Failure, timeoutFailure } from "../message/outcome.ts";
import { toPublication, toReply } from "../message/outgoing.ts";
import { statusIn } from "../message/read_reply.ts";
import { encodeValue } from "../message/stream.ts";
import { CallContext, type CallEnvironment } from "../runtime/context.ts";
import { failureOf } from "../runtime/failure.ts";
import { TASK_METHODS } from "../runtime/task_methods.ts";
import { type Sent, sent, type StandIn } from "./sent.ts";
import { callerOf, sharedFilesFor } from "./shared_files.ts";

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
  calls?: Record<string, StandIn>;
  /**
   * The `_warren.ts` modules to apply, outermost first. Default: those above the function's file, if
   * the test imports that by a relative path.
   */
  shared?: object[];
}

export interface Run<Result = unknown> {
  /** What a caller would get: of a stream, an array of its values. Undefined if it failed. */
  result?: Result;
  /** The HTTP status that the function chose, for its result or its `PermanentError`. */
  status?: number;
  reply?: Sent;
  /** `permanent`: an event would go straight to the dead letters. `after` is a RetryError's wait. */
  error?: { code: string; message: string; permanent: boolean; after?: number; issues?: Issue[] };
  /** If it failed, only what `onFailure` published. `delay` is in milliseconds. */
  published: (Sent & { target: Target; delay: number })[];
  /** What `ctx.send` has sent, whether or not the function then failed. */
  sent: Run["published"];
  called: (Sent & { target: Target })[];
  logs: LogRecord[];
}

type Recorded = Pick<Run, "sent" | "called" | "logs">;

/** A file whose default export is an object of handlers, by message type. */
export interface HandlersFile {
  default: Record<string, FunctionFile["default"]>;
}

type ResultIn<File> = File extends FunctionFile ? ResultOf<File> : unknown;

/**
 * `file` is the function's whole module: `import * as fib from "./fib.ts"`. A string goes as text,
 * bytes as they are, `FormData` and `URLSearchParams` as forms, and anything else as JSON. Throws
 * only if the function cannot be run, as when its `config` is not valid.
 */
export async function run<File extends FunctionFile | HandlersFile>(
  file: File,
  input?: unknown,
  options: RunOptions = {},
): Promise<Run<ResultIn<File>>> {
  const [only] = await runAll(await moduleOf(file, options, callerOf(run)), [input], options);
  return only as Run<ResultIn<File>>;
}

/** For a function that has `batch`: one call, and a `Run` for each input. They share their logs. */
export async function runBatch(
  file: FunctionFile,
  inputs: unknown[],
  options: RunOptions = {},
): Promise<Run[]> {
  const module = await moduleOf(file, options, callerOf(runBatch));
  if (!module.config?.batch) throw new TypeError("This function has no config.batch: use run");
  return await runAll(module, inputs, options);
}

async function moduleOf(
  file: object,
  { shared }: RunOptions,
  test: string | undefined,
): Promise<FunctionModule> {
  const given = shared?.map((namespace, index) => ({ file: `shared[${index}]`, namespace }));
  return functionOf(file, given ?? await sharedFilesFor(file, test));
}

async function runAll(
  module: FunctionModule,
  inputs: unknown[],
  options: RunOptions,
): Promise<Run[]> {
  const { name = "test", calls = {}, event = false, shared: _, ...message } = options;
  const settings = toSettings(name, fromPortable(toPortable(module.config)));
  if (settings.workflow) throw new TypeError("A workflow needs more than one call: use testHost");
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
    if (timeout < deadline - Date.now()) {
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
  let deadline = Infinity;
  /** Runs `work` under the function's timeout, and gives a failure for whatever it throws. */
  const timed = async <Result>(
    task: Task,
    work: (context: CallContext) => Result | Promise<Result>,
  ): Promise<{ result: Result } | { failure: Failure }> => {
    const context = new CallContext(0, task, environment);
    const timedOut = timeoutFailure(settings.timeout);
    const late = new DOMException(timedOut.message, "TimeoutError");
    deadline = context.deadline;
    timers.push(setTimeout(() => context.abort(late), settings.timeout));
    try {
      return { result: await unlessAborted((async () => await work(context))(), context.signal) };
    } catch (thrown) {
      return { failure: thrown === late ? timedOut : failureOf(thrown) };
    } finally {
      context.close();
      timers.splice(0).forEach((timer) => clearTimeout(timer));
    }
  };

  const task = { ...tasks[0], items: settings.batch && tasks };
  const attempt = await timed(task, async (context): Promise<ItemOutcome[]> => {
    const parts = [module, task, context, settings] as const;
    if (settings.batch) return (await TASK_METHODS.batch(...parts)).outcomes;
    const method = settings.transaction ? "transact" : "invoke";
    return [{ kind: "returned", ...await TASK_METHODS[method](...parts) }];
  });
  const runs: Run[] = [];
  for (const [index, item] of tasks.entries()) {
    const outcome = "result" in attempt
      ? attempt.result[index]
      : { kind: "failed", ...attempt } as const;
    const run = { ...recorded, ...report(outcome) };
    runs.push(run);
    if (outcome.kind === "returned" || module.onFailure.length === 0) continue;
    const { failure } = outcome;
    // An envelope that reports, as Celery's does, is retried like an event.
    const isEvent = !environment.isRequest(item.message) || !!reportingOf(settings);
    const isRetried = (isEvent || settings.retry.requests) &&
      waitBeforeAttempt(settings.retry, failure, item.attempt, 0) !== undefined;
    if (isRetried) continue;
    const failed = { ...item, failure };
    const hooks = await timed(
      failed,
      (context) => TASK_METHODS.fail(module, failed, context, settings),
    );
    if ("result" in hooks) run.published = hooks.result.publications.map(published);
  }
  return runs;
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

function report(outcome: ItemOutcome): Omit<Run, keyof Recorded> {
  if (outcome.kind === "returned") {
    const reply = sent(outcome.reply);
    const status = statusIn(outcome.reply);
    return { result: reply.value, status, reply, published: outcome.publications.map(published) };
  }
  const { code, message, permanent, after, issues, status } = outcome.failure;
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
