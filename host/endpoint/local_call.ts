// A `ctx.call` to a function of this host goes straight to that function's stages, and skips its
// queue. So the call works while the host is stopping, and two functions can call each other even
// when both have used up their prefetch.

import { onAbort } from "../async/abort.ts";
import { copyOf } from "../broker/publish/copy.ts";
import { sendTo } from "../broker/publish/send.ts";
import { type OpenCall, sendRequest } from "../broker/rpc/caller.ts";
import { tagAsRunLocally } from "../dispatch/served.ts";
import type { Version } from "../dispatch/version.ts";
import type { Content, Received } from "../message/message.ts";
import { splitTable } from "../message/table.ts";
import type { LocalScope } from "./intake.ts";

/** Resolves with the reply, or with nothing if the request was sent through the broker instead. */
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
  // The exchange's other queues already have the request, so send a copy to this queue alone. The
  // copy's headers keep the original exchange and routing key.
  const original = { message, fields: splitTable(properties.headers) };
  const copy = copyOf(original, settings.queue.name, {}, session);
  return await sendRequest({
    ...call,
    request: { ...copy, target: topology.queue.name, delay: 0 },
  });
}

/** Resolves with the reply, or with nothing if the call was withdrawn. */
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

/**
 * Whether the caller timed out or cancelled. The signal also aborts, with `null`, when another
 * queue's consumer replies first, and the local call must then still run.
 */
function hasGivenUp({ aborted, reason }: AbortSignal): boolean {
  return aborted && reason !== null;
}
