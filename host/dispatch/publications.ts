import { SMALL_BODY } from "../broker/publisher.ts";
import { lookFor, type Obstacle, publish } from "../broker/send.ts";
import { sendInSpan } from "../broker/tracing.ts";
import type { Publication } from "../contract/message.ts";
import { type Failure, finalFailure } from "../contract/outcome.ts";
import { patience, pause } from "../contract/waiting.ts";
import type { Case } from "./case.ts";

/** Sends what the function published, in order. If a target is missing, it sends nothing. */
export async function publishAll(it: Case, held: Publication[]): Promise<Failure | undefined> {
  const { delivery: { session }, version: { host } } = it;
  const publications: Publication[] = [];
  for (const publication of held) {
    const target = await host.resolve(publication.target);
    const obstacle = await lookFor(session, target);
    if (obstacle) return failureAt(obstacle);
    publications.push({ ...publication, target });
  }

  const sent: Promise<Obstacle | undefined>[] = [];
  for (const publication of publications) {
    // A large one may take a channel of its own, and could overtake or be overtaken.
    const large = publication.body.length > SMALL_BODY;
    if (large) await Promise.all(sent);
    sent.push(
      sendInSpan(
        publication,
        "event",
        it.span?.carrier,
        (traced) => insist(it, traced),
        (obstacle) => obstacle?.kind,
      ),
    );
    if (large) await sent.at(-1);
  }
  const obstacle = (await Promise.all(sent)).find(Boolean);
  return obstacle && failureAt(obstacle);
}

/** Final, because another attempt would repeat the work of a function that has succeeded. */
export function failureAt({ kind, message }: Obstacle): Failure {
  return finalFailure(kind === "too_large" ? kind : "unroutable", message);
}

/** A full queue is asking its publishers to wait, so the input stays in hand until it has room. */
async function insist(
  { delivery, version }: Case,
  publication: Publication,
): Promise<Obstacle | undefined> {
  for (let failures = 0;; failures++) {
    delivery.signal.throwIfAborted();
    const obstacle = await publish(delivery.session, publication, delivery.signal);
    if (obstacle?.kind !== "full") return obstacle;
    if (failures % 16 === 4) {
      version.log.warn("{cause}. Waiting for room", { cause: obstacle.message });
    }
    await pause(patience(failures), delivery.signal);
  }
}
