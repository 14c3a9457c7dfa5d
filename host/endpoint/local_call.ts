// A `ctx.call` to a function of this host goes straight to that function's stages, and skips its
// queue. So the call works while the host is stopping, and two functions can call each other even
// when both have used up their prefetch.

import { Aborter, onAbort } from "../async/abort.ts";
import type { Release } from "../async/keyed_lock.ts";
import type { Session } from "../broker/connection/session.ts";
import { copyOf } from "../broker/publish/copy.ts";
import { sendTo } from "../broker/publish/send.ts";
import { type OpenCall, sendRequest } from "../broker/rpc/caller.ts";
import type { Inbound, LocalCaller } from "../dispatch/context.ts";
import { tagAsRunLocally } from "../dispatch/served.ts";
import type { Version } from "../dispatch/version.ts";
import { type Content, type Received, routeTo } from "../message/message.ts";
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
  const { exchange, routingKey } = routeTo(target);
  const message = { exchange, routingKey, redelivered: false, properties, body };
  const { answer } = new LocalCall(scope, version, call, message, caller);
  if (exchange !== "") await sendTo(session, target, tagAsRunLocally(request, topology));
  const reply = await answer;
  if (reply || call.signal.aborted) return reply;
  if (exchange === "") return await sendRequest(call);
  // The exchange's other queues already have the request, so send a copy to this queue alone. The
  // copy's headers keep the original exchange and routing key.
  const original = { message, fields: splitTable(properties.headers) };
  const copy = copyOf(original, settings.queue.name, {}, session);
  return await sendRequest({
    ...call,
    request: { ...copy, target: topology.queue.name, delay: 0 },
  });
}

/** Stands in for a delivery. It starts when it is made, or in its turn if the function is ordered. */
class LocalCall implements Inbound, LocalCaller {
  readonly caller: LocalCaller = this;
  readonly session: Session;
  readonly signal: AbortSignal;
  readonly stopping: AbortSignal;
  /** Resolves with the reply, or with nothing if the call was withdrawn. */
  readonly answer: Promise<Content | undefined>;
  readonly reply: (content?: Content) => void;
  readonly #version: Version;
  readonly #from: string;
  readonly #undo: Release[];
  #stopWaiting?: AbortSignal;

  constructor(
    { consumer, localCalls, dispatch, stopping }: LocalScope,
    version: Version,
    { session, signal }: OpenCall,
    readonly message: Received,
    from: string,
  ) {
    const stop = new Aborter();
    const withdraw = (): void => stop.abort(null);
    const { promise, resolve } = Promise.withResolvers<Content | undefined>();
    this.session = session;
    this.signal = consumer?.signal ?? session.signal;
    this.stopping = stop.signal;
    this.answer = promise;
    this.reply = resolve;
    this.#version = version;
    this.#from = from;
    this.#undo = [onAbort(stopping, withdraw), onAbort(signal, withdraw)];
    // No other host may take an ordered queue over while this call runs.
    if (consumer) this.#undo.push(onAbort(consumer.interrupted, withdraw), consumer.retain());
    const start = (): void => void dispatch(this).then(() => this.#end());
    if (localCalls) localCalls.join(start, this.stopWaiting);
    else start();
  }

  /** Made on first use, since most calls never wait. */
  get stopWaiting(): AbortSignal {
    if (this.stopping.aborted) return this.stopping;
    if (this.#stopWaiting) return this.#stopWaiting;
    const { host, topology } = this.#version;
    const waiting = new Aborter();
    const stop = (): void => waiting.abort(null);
    onAbort(this.stopping, stop);
    this.#undo.push(host.waits.onCircle(this.#from, topology.queue.name, stop));
    return this.#stopWaiting = waiting.signal;
  }

  ack(): void {}

  requeue(): Promise<void> {
    return Promise.resolve();
  }

  #end(): void {
    for (const step of this.#undo) step();
    this.reply();
  }
}
