// Every host takes messages from `warren.due` and sends them on. The broker could route them to
// their targets itself, but one full or deleted target would then stall a delay queue for everyone.

import { getLogger } from "@logtape/logtape";
import { messageOf } from "../../api/errors.ts";
import { AGAIN, retry, shouldLog } from "../../async/retry.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Received, routeTo } from "../../message/message.ts";
import { scalarIn, splitTable } from "../../message/table.ts";
import type { Broker } from "../connection/broker.ts";
import type { Session } from "../connection/session.ts";
import type { Delivery } from "../consume/delivery.ts";
import { Subscription } from "../consume/subscription.ts";
import { deadLetterOf, newId, type Verdict } from "../dead/dead_letter.ts";
import { asFirstPublished, type Original } from "../publish/copy.ts";
import { publishOnce } from "../publish/own_queue.ts";
import { type PublishProblem, sendTo, unlessTooLarge } from "../publish/send.ts";
import { broadcastQueue, deadQueue, DUE_QUEUE } from "../topology/names.ts";
import { declareOwnQueue, OWN_QUORUM } from "../topology/topology.ts";
import { type Delayed, postponeAgain, senderOf, unwrap } from "./delay.ts";
import { adoptDelayQueues, declareDueQueue } from "./delay_queues.ts";

const log = getLogger(["warren", "broker"]);

const PREFETCH = 64;

/** Retries for a missing target, 1, 2 and 4 seconds apart. A full target is retried for ever. */
const MORE_TRIES = 3;
const LONGEST_BACKOFF = 16_000;

/**
 * Projects that share a vhost share these queues, and their logins may write to different exchanges.
 * So a host that is refused another login's message leaves it for the next host: at once at first,
 * and then ever more slowly, for about a day, in case that login's hosts are down.
 */
const MOST_REFUSALS = 5400;
const FIRST_HANDOVER = 50;

export function startRelay(broker: Broker, host: string): Subscription {
  return new Subscription(broker, {
    queue: DUE_QUEUE,
    prefetch: PREFETCH,
    prepare: (session) => {
      adoptDelayQueues(session);
      return declareDueQueue(session);
    },
    log,
    handle: (delivery) =>
      retry(
        delivery.signal,
        (failures) =>
          relay(delivery, host).then(() => delivery.ack(), (error) => {
            if (shouldLog(failures)) {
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
  const { message, session } = delivery;
  let delayed: Delayed;
  try {
    delayed = unwrap(message, session.login);
  } catch (error) {
    const text = `This is not a message that Warren delayed: ${messageOf(error)}`;
    const verdict = { code: "bad_input", message: text, id: newId(), attempts: 1, host };
    const original = { message, fields: splitTable(message.properties.headers) };
    return await giveUp(session, original, DUE_QUEUE, verdict);
  }
  const { target, content, due, tries } = delayed;
  const problem = due > Date.now()
    ? await unlessTooLarge(postponeAgain(session, delayed))
    : await deliver(session, delayed);
  if (!problem) return;
  // An empty queue name means that the message is not a retry, so a replay sends it to its target.
  const queue = retriedIn(delayed) ?? "";
  const undelivered: Received = { ...routeTo(target), ...content, redelivered: false };
  const original = asFirstPublished(undelivered, queue, session);
  const verdict = { code: "unroutable", message: problem.message, id: newId(), host };
  if (queue && typeof target === "string" && queue !== target) {
    // A broadcast's queue has gone with its host. The function's dead letters are where people look.
    const message = "Its host stopped while it waited for another attempt";
    const last = { ...verdict, message, attempts: original.attempt - 1, host: target.slice(-12) };
    const copy = deadLetterOf(original, queue, last, session);
    if (!await sendTo(session, deadQueue(queue), copy)) return announce(deadQueue(queue), last);
  }
  await giveUp(session, original, queue, { ...verdict, attempts: tries + 1 }).catch((error) => {
    // Delay the message again. Left unacked, such messages would fill the prefetch and stall the
    // relay.
    // Log at the first of these failures, and at every sixteenth from there.
    if (tries % 16 === MORE_TRIES) {
      log.error("Cannot set a delayed message aside: {cause}. It goes on waiting", {
        cause: messageOf(error),
      });
    }
    return postponeAgain(session, {
      ...delayed,
      due: Date.now() + LONGEST_BACKOFF,
      tries: tries + 1,
    });
  });
}

/** If the message is a retry, the queue of its function. */
function retriedIn({ target, content }: Delayed): string | undefined {
  const queue = scalarIn(splitTable(content.properties.headers), HEADER.queue);
  if (typeof queue !== "string" || typeof target !== "string") return undefined;
  return target === queue || target === broadcastQueue(queue, target) ? queue : undefined;
}

/** Resolves with a problem only if there will be no further try. */
async function deliver(session: Session, delayed: Delayed): Promise<PublishProblem | undefined> {
  const { target, content, tries, sender, refusals = 0 } = delayed;
  const problem = await sendTo(session, target, content);
  if (!problem) return undefined;
  const again = async (
    backoff: number,
    counts: Partial<Delayed>,
  ): Promise<PublishProblem | undefined> => {
    const due = Date.now() + Math.min(LONGEST_BACKOFF, Math.round(backoff));
    return await unlessTooLarge(postponeAgain(session, { ...delayed, ...counts, due })) && problem;
  };
  if (problem.kind === "refused" && sender !== senderOf(session) && refusals < MOST_REFUSALS) {
    // Log once the quick handovers have failed, and then about once an hour.
    if (refusals % 256 === 16) {
      log.warn("A delayed message is waiting for a host whose login may send it. {cause}", {
        cause: problem.message,
      });
    }
    return await again(FIRST_HANDOVER * 2 ** (refusals / 4), { refusals: refusals + 1 });
  }
  if (problem.kind !== "full" && tries >= MORE_TRIES) return problem;
  return await again(1000 * 2 ** tries, { tries: tries + 1 });
}

/** Throws if `warren.due.dead` does not take the message. */
async function giveUp(
  session: Session,
  original: Pick<Original, "message" | "fields">,
  queue: string,
  verdict: Verdict,
): Promise<void> {
  const dead = deadQueue(DUE_QUEUE);
  const copy = deadLetterOf(original, queue, verdict, session);
  const cause = await publishOnce(
    session,
    dead,
    copy,
    () => declareOwnQueue(session, dead, OWN_QUORUM),
  );
  if (cause !== undefined) throw new Error(`${dead} does not take it: ${cause}`);
  adoptDelayQueues(session).known.add(dead);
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
