// A `ctx.call` to a function that this host serves goes through that function's stages, and not
// through its queue. So it needs no consumer, and works while the host is stopping, and two
// functions can call each other although each one's queue is full of waiting callers.

import { onAbort } from "../async/abort.ts";
import { copyOf } from "../broker/publish/copy.ts";
import { sendTo } from "../broker/publish/send.ts";
import { type OpenCall, sendRequest } from "../broker/rpc/caller.ts";
import { tagAsRunLocally } from "../dispatch/served.ts";
import type { Version } from "../dispatch/version.ts";
import type { Content, Received } from "../message/message.ts";
import { splitTable } from "../message/table.ts";
import type { LocalScope } from "./intake.ts";

/** Resolves with the reply, or with nothing if the request has gone to the broker after all. */
export async function callLocally(
  scope: LocalScope | undefined,
  version: Version,
  call: OpenCall,
  caller: string,
): Promise<Content | undefined> {
  if (!scope) return await sendRequest(call);
  const { settings, topology } = version;
  const { session, request, request: { target, properties, body } } = call;
  const route = typeof target === "string" ? { exchange: "", routingKey: target } : target;
  const message = { routingKey: "", ...route, properties, body, redelivered: false };
  const [reply] = await Promise.all([
    serve(scope, version, call, message, caller),
    route.exchange !== "" && sendTo(session, target, tagAsRunLocally(request, topology)),
  ]);
  if (reply || hasGivenUp(call.signal)) return reply;
  if (route.exchange === "") return await sendRequest(call);
  // The exchange's other queues have had it. A copy still shows where it was published.
  const original = { message, fields: splitTable(properties.headers) };
  const copy = copyOf(original, settings.queue.name, {}, session);
  return await sendRequest({
    ...call,
    request: { ...copy, target: topology.queue.name, delay: 0 },
  });
}

/** Resolves with nothing if it was withdrawn. */
function serve(
  { consumer, localCalls, dispatch, stopping }: LocalScope,
  { host, topology }: Version,
  { session, signal }: OpenCall,
  message: Received,
  caller: string,
): Promise<Content | undefined> {
  const [stop, stopWaiting] = [new AbortController(), new AbortController()];
  const withdraw = (): void => {
    stop.abort(null);
    stopWaiting.abort(null);
  };
  const undo = [
    onAbort(stopping, withdraw),
    onAbort(signal, () => hasGivenUp(signal) && withdraw()),
    consumer && onAbort(consumer.interrupted, withdraw),
    host.waits.onCircle(caller, topology.queue.name, () => stopWaiting.abort(null)),
    // No other host may take an ordered queue over while this call runs.
    consumer?.retain(),
  ];
  return new Promise((resolve) => {
    const start = async (): Promise<void> => {
      await dispatch({
        message,
        session,
        signal: consumer?.signal ?? session.signal,
        stopping: stop.signal,
        caller: { stopWaiting: stopWaiting.signal, reply: resolve },
        ack: () => {},
        requeue: () => Promise.resolve(),
      });
      for (const step of undo) step?.();
      resolve(undefined);
    };
    if (localCalls) localCalls.join(start, stopWaiting.signal);
    else start();
  });
}

/** A call that another server has answered first is over too, but its request still stands. */
function hasGivenUp({ aborted, reason }: AbortSignal): boolean {
  return aborted && reason !== null;
}
