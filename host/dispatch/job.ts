// A message's attempt as a worker gets it, and what the worker may ask of the host meanwhile.

import type { HostMethod, ParamsOf, ResultOf } from "../ipc/methods.ts";
import { HEADER } from "../message/header_names.ts";
import { scalarIn } from "../message/table.ts";
import type { Job } from "../workers/worker.ts";
import type { MessageContext } from "./context.ts";
import { nestedCall } from "./nested_call.ts";

/** For a batch, `job` is the whole batch and `context` is that of one of its messages. */
type Service<Name extends HostMethod> = (
  context: MessageContext,
  job: Job,
  params: ParamsOf<Name>,
) => Promise<ResultOf<Name>>;

const SERVICES: { [Name in HostMethod]: Service<Name> } = {
  call: (context, job, { request, timeout }) =>
    nestedCall(context.current(), job, request, timeout),
};

export function jobOf(context: MessageContext): Job<"invoke"> {
  const { message, fields, attempt, deadline, trace, inbound: { signal, caller } } = context;
  const wantsJson = scalarIn(fields, HEADER.accept) === "application/json";
  return {
    method: "invoke",
    message,
    attempt,
    deadline,
    wantsJson,
    trace,
    signal,
    nested: !!caller,
    serve: (job, method, params) => SERVICES[method](context, job, params),
  };
}
