import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import { SMALL_BODY } from "../broker/publisher.ts";
import { leadsTo } from "../broker/routing.ts";
import { lookFor, type Obstacle, publish } from "../broker/send.ts";
import { sendInSpan } from "../broker/tracing.ts";
import { messageOf } from "../contract/errors.ts";
import type { Publication } from "../contract/message.ts";
import { type Failure, finalFailure, passingFailure } from "../contract/outcome.ts";
import type { Case } from "./case.ts";

/** How many of one call's publications may wait for their confirms at once. */
const WINDOW = 256;

/** Sends what the function published, in order. If a target is missing, it sends nothing. */
export async function publishAll(it: Case, held: Publication[]): Promise<Failure | undefined> {
  const { delivery: { session }, version: { host } } = it;
  const publications: Publication[] = [];
  for (const publication of held) {
    const target = await host.resolve(publication.target).catch((error: Error) => error);
    if (target instanceof Error) return passingFailure("unroutable", messageOf(target));
    const obstacle = await lookFor(session, target);
    if (obstacle) return failureAt(obstacle);
    publications.push({ ...publication, target });
  }

  for (let next = 0, width = WINDOW; next < publications.length;) {
    const window = windowOf(publications.slice(next, next + width));
    next += window.length;
    const obstacles = await Promise.all(window.map((publication) => send(it, publication)));
    for (let [index, obstacle] of obstacles.entries()) {
      // From here on one at a time, so that none overtakes one that the queue had no room for.
      if (obstacle?.kind === "full") [width, obstacle] = [1, await insist(it, window[index])];
      if (obstacle) return failureAt(obstacle);
    }
  }
}

/** Final, because another attempt would repeat the work of a function that has succeeded. */
export function failureAt({ kind, message }: Obstacle): Failure {
  return finalFailure(kind === "too_large" ? kind : "unroutable", message);
}

/** A large one goes alone: it may take a channel of its own, and overtake or be overtaken. */
function windowOf(candidates: Publication[]): Publication[] {
  const large = candidates.findIndex(({ body }) => body.length > SMALL_BODY);
  return large < 0 ? candidates : candidates.slice(0, Math.max(1, large));
}

function send({ delivery, span }: Case, publication: Publication): Promise<Obstacle | undefined> {
  delivery.signal.throwIfAborted();
  const traced = (one: Publication): Promise<Obstacle | undefined> =>
    publish(delivery.session, one, delivery.signal);
  return sendInSpan(publication, "event", span?.carrier, traced, (obstacle) => obstacle?.kind);
}

/** A full queue is asking its publishers to wait, so the input stays in hand until it has room. */
async function insist(it: Case, publication: Publication): Promise<Obstacle | undefined> {
  // The function's own queue gets room only when slots are free, so the message waits in the broker.
  if (leadsTo(publication.target, it.version.topology)) {
    return await send(it, { ...publication, delay: 1000 });
  }
  for (let failures = 0;; failures++) {
    const obstacle = await send(it, publication);
    if (obstacle?.kind !== "full") return obstacle;
    if (failures % 16 === 4) {
      it.version.log.warn("{cause}. Waiting for room", { cause: obstacle.message });
    }
    await sleep(backoffDelay(failures), it.delivery.signal);
  }
}
