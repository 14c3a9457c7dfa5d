import { CallError } from "../api/call_error.ts";
import { MAX_TIMEOUT } from "../async/timeouts.ts";
import type { Caller, Route } from "../broker/rpc/caller.ts";
import type { NestedCall } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { HEADER } from "../message/header_names.ts";
import { isRequest, type Publication } from "../message/message.ts";
import { listIn, splitTable } from "../message/table.ts";
import type { Job } from "../workers/worker.ts";
import type { Version } from "./version.ts";

/** Ends a cycle that passes through an exchange, where the queue at its end is not known. */
const MAX_DEPTH = 16;

/**
 * Makes a `ctx.call`, or begins a `ctx.stream`. Each request lists the queues of the functions that
 * are waiting for it. A call to one of those queues is refused, since its slots could all be taken
 * by calls that wait for each other.
 */
export async function nestedCall<How extends "call" | "stream">(
  { host, settings, topology }: Version,
  job: Job,
  { request, timeout }: NestedCall,
  how: How,
): Promise<Awaited<ReturnType<Caller[How]>>> {
  const target = await host.resolve(request.target);
  const callers = callersOf(job);
  callers.push(settings.queue.name);
  if (callers.length > MAX_DEPTH || (typeof target === "string" && callers.includes(target))) {
    const path = [...callers, typeof target === "string" ? target : target.exchange].join(" → ");
    throw new CallError("cycle", `These calls go round in a circle, or too deep: ${path}`);
  }
  const extraHeaders = { [HEADER.callers]: callers, [HEADER.accept]: "application/json" };
  if (host.broker.current?.blocked) {
    // Failing at once would spend the message's attempts on the alarm.
    const since = performance.now();
    const late = AbortSignal.timeout(Math.min(timeout, MAX_TIMEOUT));
    await host.broker.current.unblocked(AbortSignal.any([job.signal, late]));
    timeout = Math.max(1, timeout - (performance.now() - since));
  }
  const limits = { timeout, signal: job.signal, trace: job.trace };
  const resolved = { ...request, target };
  const callees = host.calleesOf(resolved);
  const callee = callees.find(({ version }) => version.settings.reply);
  if (callees.length > 0 && !callee && typeof target === "string") {
    throw new CallError("unroutable", `"${target}" has reply: false, so it would never answer`);
  }
  const caller = topology.queue.name;
  const wait = callee && host.waits.add(caller, callee.version.topology.queue.name);
  try {
    const route: Route | undefined = callee && ((call) => callee.call(call, caller));
    const answer = await host.caller[how](resolved, limits, extraHeaders, route);
    return answer as Awaited<ReturnType<Caller[How]>>;
  } finally {
    wait?.[Symbol.dispose]();
  }
}

/** Makes a `ctx.send`. As a call does, it waits out an alarm. */
export async function nestedSend(
  { host, settings: { timeout } }: Version,
  { signal, trace }: Job,
  event: Publication,
): Promise<null> {
  const target = await host.resolve(event.target);
  if (host.broker.current?.blocked) {
    await host.broker.current.unblocked(AbortSignal.any([signal, AbortSignal.timeout(timeout)]));
  }
  await host.caller.send({ ...event, target }, { timeout, signal, trace });
  return null;
}

/** A batch may make the call for any one of its items, so it has the callers common to all. */
function callersOf({ message, items }: Task): string[] {
  if (items) {
    return items.map(callersOf).reduce((all, own) => all.filter((caller) => own.includes(caller)));
  }
  const callers = isRequest(message) &&
    listIn(splitTable(message.properties.headers), HEADER.callers);
  return callers ? callers.map(String) : [];
}
