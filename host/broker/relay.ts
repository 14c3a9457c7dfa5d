// Every host takes messages from `warren.due` and sends them on. The broker could route them to
// their targets itself, but one full or deleted target would then stall a delay queue for everyone.

import { getLogger } from "@logtape/logtape";
import { AGAIN, retry } from "../async/retry.ts";
import { messageOf } from "../contract/errors.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Received } from "../contract/message.ts";
import { scalarIn, splitTable } from "../contract/table.ts";
import type { Broker } from "./broker.ts";
import type { Delivery } from "./consumer.ts";
import { asFirstPublished, type Original } from "./copy.ts";
import { deadLetterOf, newId, type Verdict } from "./dead_letter.ts";
import { declareDueQueue, type Delayed, unwrap } from "./delay.ts";
import { keep } from "./keep.ts";
import { broadcastQueue, deadQueue, DUE_QUEUE } from "./names.ts";
import { type Obstacle, sendLater, sendTo } from "./send.ts";
import { Subscription } from "./subscription.ts";
import { declareOwnQueue, OWN_QUORUM } from "./topology.ts";

const log = getLogger(["warren", "broker"]);

const PREFETCH = 64;

/** A missing target gets this many more chances, 1, 2 and 4 seconds apart. A full one gets all. */
const MORE_TRIES = 3;
const LONGEST_PAUSE = 16_000;

export function startRelay(broker: Broker, host: string): Subscription {
  return new Subscription(broker, {
    queue: DUE_QUEUE,
    prefetch: PREFETCH,
    prepare: declareDueQueue,
    log,
    handle: (delivery) =>
      retry(
        delivery.signal,
        (failures) =>
          relay(delivery, host).then(() => delivery.ack(), (error) => {
            // The first failures are usually those of a connection that is ending.
            if (failures % 16 === 4) {
              log.error("Cannot send a delayed message on: {cause}. Holding it", {
                cause: messageOf(error),
              });
            }
            return AGAIN;
          }),
      ).catch(() => {}),
  });
}

async function relay(delivery: Delivery, host: string): Promise<void> {
  const { message, session, signal } = delivery;
  let delayed: Delayed;
  try {
    delayed = unwrap(message, session.login);
  } catch (error) {
    const text = `This is not a message that Warren delayed: ${messageOf(error)}`;
    const verdict = { code: "bad_input", message: text, id: newId(), attempts: 1, host };
    const original = { message, fields: splitTable(message.properties.headers) };
    return await giveUp(delivery, original, DUE_QUEUE, verdict);
  }
  const { target, content, due, tries } = delayed;
  const obstacle = due > Date.now()
    ? await sendLater(session, delayed, signal)
    : await deliver(delivery, delayed);
  if (!obstacle) return;
  // An empty name says that it is no retry, and that a replay sends it to its target as it is.
  const queue = retriedIn(delayed) ?? "";
  const route = typeof target === "string" ? { exchange: "", routingKey: target } : target;
  const undelivered: Received = { routingKey: "", ...route, ...content, redelivered: false };
  const original = asFirstPublished(undelivered, queue, session);
  const verdict = { code: "unroutable", message: obstacle.message, id: newId(), host };
  if (queue && typeof target === "string" && queue !== target) {
    // A broadcast's queue has gone with its host. The function's dead letters are where people look.
    const message = "Its host stopped while it waited for another attempt";
    const last = { ...verdict, message, attempts: original.attempt - 1, host: target.slice(-12) };
    const copy = deadLetterOf(original, queue, last, session);
    if (!await sendTo(session, deadQueue(queue), copy)) return announce(deadQueue(queue), last);
  }
  await giveUp(delivery, original, queue, { ...verdict, attempts: tries + 1 });
}

/** If the message is a retry, the queue of its function. */
function retriedIn({ target, content }: Delayed): string | undefined {
  const queue = scalarIn(splitTable(content.properties.headers), HEADER.queue);
  if (typeof queue !== "string" || typeof target !== "string") return undefined;
  return target === queue || target === broadcastQueue(queue, target) ? queue : undefined;
}

/** Resolves with an obstacle only if there will be no further try. */
async function deliver(
  { session, signal }: Delivery,
  delayed: Delayed,
): Promise<Obstacle | undefined> {
  const { target, content, tries } = delayed;
  const obstacle = await sendTo(session, target, content);
  if (!obstacle || (obstacle.kind !== "full" && tries >= MORE_TRIES)) return obstacle;
  const due = Date.now() + Math.min(LONGEST_PAUSE, 1000 * 2 ** tries);
  return await sendLater(session, { ...delayed, due, tries: tries + 1 }, signal) && obstacle;
}

async function giveUp(
  { session, signal }: Delivery,
  original: Pick<Original, "message" | "fields">,
  queue: string,
  verdict: Verdict,
): Promise<void> {
  const dead = deadQueue(DUE_QUEUE);
  const copy = deadLetterOf(original, queue, verdict, session);
  await keep(session, dead, copy, () => declareOwnQueue(session, dead, OWN_QUORUM), signal);
  announce(dead, verdict);
}

function announce(dead: string, verdict: Verdict): void {
  log.error("Moved a delayed message to {dead}: {cause}", {
    dead,
    cause: verdict.message,
    code: verdict.code,
    id: verdict.id,
  });
}
