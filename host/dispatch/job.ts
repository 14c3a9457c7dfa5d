// A message's attempt as a worker gets it, and what the worker may ask of the host meanwhile.

import type { HostMethod, ParamsOf, ResultOf, TaskMethod } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import type { Job, JobOutcome } from "../workers/worker.ts";
import { type MessageContext, wantsJsonIn } from "./context.ts";
import { nestedCall, nestedSend } from "./nested_call.ts";
import { whenStreaming } from "./streams/open_streams.ts";
import { STREAM_SERVICES } from "./streams/services.ts";
import type { Version } from "./version.ts";

/** For a batch, `job` is the whole batch and `context` is that of one of its messages. */
type Service<Name extends HostMethod> = (
  context: MessageContext,
  job: Job,
  params: ParamsOf<Name>,
) => Promise<ResultOf<Name>>;

const SERVICES: { [Name in HostMethod]: Service<Name> } = {
  call: (context, job, call) => nestedCall(context.current(), job, call, "call"),
  send: (context, job, event) => nestedSend(context.current(), job, event),
  ...STREAM_SERVICES,
  sync: (context, _, sync) => context.sync?.(sync) ?? Promise.reject(new Error("This is no pass")),
};

/** Its methods are shared, and reach the message through `this`, so they survive a spread. */
interface MessageJob extends Job<"invoke"> {
  context: MessageContext;
}

export function jobOf(context: MessageContext): MessageJob {
  const { message, fields, attempt, deadline, terms, trace, inbound: { signal, caller } } = context;
  return {
    method: "invoke",
    message,
    attempt,
    deadline,
    expires: terms?.expires,
    timeout: terms?.timeout && Math.min(terms.timeout, context.current().settings.timeout),
    wantsJson: wantsJsonIn(fields),
    trace,
    signal,
    nested: !!caller,
    context,
    canRerun,
    whenStreaming: whenJobStreams,
    serve,
  };
}

/**
 * Runs a task that belongs to the end of a message's call. It has no deadline, and a stopping host
 * still runs it, since that finishes what it has started.
 */
export function runAtEnd<Name extends TaskMethod>(
  { pool }: Version,
  context: MessageContext,
  task: { method: Name } & Partial<Pick<Task, "message" | "failure" | "error" | "reply">>,
): Promise<JobOutcome<Name>> {
  return pool.run({
    ...jobOf(context),
    deadline: undefined,
    nested: true,
    ...task,
  });
}

function canRerun(this: MessageJob): boolean {
  return !this.context.stream;
}

function whenJobStreams(this: MessageJob): Promise<void> {
  return whenStreaming(this.context);
}

function serve<Name extends HostMethod>(
  this: MessageJob,
  method: Name,
  params: ParamsOf<Name>,
): Promise<ResultOf<Name>> {
  return SERVICES[method](this.context, this, params);
}
