// A quorum queue drops a message that has come back more often than its delivery limit, even if it
// never ran. AMQP does not show a limit that a policy sets, and a lost connection gives a message
// back without asking. So a host keeps no message that has come back before: it replaces it with a
// copy, whose count starts from zero. Any one return is then safe, however it happens.

import type { Headers } from "../../api/message.ts";
import { unlessAborted } from "../../async/abort.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content, Received } from "../../message/message.ts";
import { countIn, splitTable } from "../../message/table.ts";
import type { Session } from "../connection/session.ts";
import { asFirstPublished, copyOf, progressHeaders } from "../publish/copy.ts";
import { publish } from "../publish/send.ts";
import type { FunctionQueue } from "../topology/topology.ts";

/** What it takes of a delivery to replace it. */
export interface Copyable {
  message: Received;
  session: Session;
  signal: AbortSignal;
}

/** How often a quorum queue has had this copy back, as counted against its limit. */
export function deliveryCountOf({ redelivered, properties }: Received): number {
  return redelivered ? countIn(splitTable(properties.headers), "x-delivery-count") ?? 0 : 0;
}

/** A copy that reads as the same attempt at the same message. */
export function replacementOf(
  { message, session }: Copyable,
  functionQueue: FunctionQueue,
  extraHeaders?: Headers,
): Content {
  const original = asFirstPublished(message, functionQueue.copiesFor, session);
  const { properties, body } = copyOf(original, functionQueue.copiesFor, {
    ...extraHeaders,
    ...progressHeaders(original),
    [HEADER.redelivered]: original.message.redelivered || undefined,
  }, session);
  // A copy that an alarm holds up outlasts its delivery, whose body is then freed.
  return { properties, body: new Uint8Array(body) };
}

/** Republishes a message that one more return might drop. If true, the original is to be acked. */
export async function republishIfAtRisk(
  delivery: Copyable,
  functionQueue: FunctionQueue,
): Promise<boolean> {
  const atRisk = deliveryCountOf(delivery.message) > 0 ||
    functionQueue.arguments["x-delivery-limit"] === 0;
  return atRisk && await republish(delivery, functionQueue);
}

/** Puts a copy at the back of the queue. False if the broker does not take one now. Never rejects. */
export function republish(delivery: Copyable, functionQueue: FunctionQueue): Promise<boolean> {
  const { session, signal } = delivery;
  return unlessBlocked(session, async () => {
    const copy = { ...replacementOf(delivery, functionQueue), target: functionQueue.name };
    const problem = await publish(session, { ...copy, delay: 0 }, signal);
    // A delayed message waits in the broker for as long as its queue is full.
    if (problem?.kind === "full") return !await publish(session, { ...copy, delay: 1 }, signal);
    return !problem;
  }).then(Boolean);
}

/**
 * Resolves with nothing if `copy` fails, or an alarm holds it up. Consuming is what ends an alarm,
 * so the original is used meanwhile, though the copy may still arrive afterwards.
 */
export async function unlessBlocked<Result>(
  { alarm }: Session,
  copy: () => Promise<Result>,
): Promise<Result | undefined> {
  return alarm.aborted ? undefined : await unlessAborted(copy(), alarm).catch(() => undefined);
}
