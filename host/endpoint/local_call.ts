// A `ctx.call` to a function that this host serves goes through that function's stages, and not
// through its queue. So it needs no consumer, and works while the host is stopping, and two
// functions can call each other although each one's queue is full of waiting callers.

import { AGAIN, retry } from "../async/retry.ts";
import { depthOf } from "../broker/inspect.ts";
import { sendTo } from "../broker/send.ts";
import type { Session } from "../broker/session.ts";
import type { Content, Publication } from "../contract/message.ts";
import { markServed } from "../dispatch/served.ts";
import type { Version } from "../dispatch/version.ts";
import type { Intake, LocalScope } from "./intake.ts";

/** Resolves with nothing if the request has to go through the broker after all. */
export async function callLocally(
  intake: Intake,
  { host, topology }: Version,
  request: Publication,
  session: Session,
  caller: string,
): Promise<Content | undefined> {
  const scope = intake.localScope;
  if (!scope) return undefined;
  const queue = topology.queue.name;
  const isMutual = (): boolean => host.waits.reaches([queue], caller);
  const release = scope.consumer?.retain();
  if (scope.consumer) {
    // Then the backlog would not run before this call has ended.
    const isStuck = (): boolean => intake.reasons.has("stopping") || isMutual();
    await awaitBacklog(scope, session, queue, isStuck).catch(() => {});
  }

  const { target, properties, body } = request;
  const route = typeof target === "string" ? { exchange: "", routingKey: target } : target;
  const { promise: answered, resolve } = Promise.withResolvers<Content | undefined>();
  const signal = scope.consumer?.signal ?? session.signal;
  let reply: Content | undefined;
  scope.dispatch({
    message: { routingKey: "", ...route, properties, body, redelivered: false },
    session,
    signal,
    stopping: scope.stopping,
    caller: { mutual: isMutual(), reply: (content) => reply = content },
    ack: () => resolve(reply),
    requeue: () => Promise.resolve(resolve(undefined)),
  }).then(() => {
    release?.();
    resolve(undefined);
  });
  if (!await answered) return undefined;
  if (route.exchange !== "") await sendTo(session, target, markServed(request, topology));
  return reply;
}

/** An ordered function's call keeps its place behind the messages that are in the queue now. */
async function awaitBacklog(
  { stopping, delivered }: LocalScope,
  session: Session,
  queue: string,
  isStuck: () => boolean,
): Promise<void> {
  let last = Infinity;
  await retry(stopping, async () => {
    if (delivered() >= last || isStuck()) return;
    const ready = (await depthOf(session, queue))?.messageCount ?? 0;
    last = Math.min(last, delivered() + ready);
    return ready > 0 ? AGAIN : undefined;
  }, { first: 5, longest: 250 });
}
