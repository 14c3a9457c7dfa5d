import { messageOf } from "../../api/errors.ts";
import type { Headers } from "../../api/message.ts";
import { AGAIN, retry, shouldLog } from "../../async/retry.ts";
import { SMALL_BODY } from "../../broker/publish/publisher.ts";
import { problemIfMissing, publish, type PublishProblem } from "../../broker/publish/send.ts";
import { sendInSpan } from "../../broker/publish/tracing.ts";
import { MAX_ORDERED_WAIT } from "../../config/settings.ts";
import type { Publication } from "../../message/message.ts";
import { type Failure, retryableFailure } from "../../message/outcome.ts";
import { withAddedHeaders } from "../../message/outgoing.ts";
import type { MessageContext } from "../context.ts";
import { publishFailure } from "../report.ts";

/** How many of one call's publications may wait for their confirms at once. */
const WINDOW = 256;

/** How long to keep retrying a publish that a full queue nacks, in milliseconds. */
const WAIT_FOR_ROOM = 60_000;

const BACKOFF = { longest: 5000 };

/** Sends what the function published, in order. If a target is missing, it sends nothing. */
export async function publishAll(
  context: MessageContext,
  requested: Publication[],
): Promise<Failure | undefined> {
  const { inbound: { session }, version: { host, settings } } = context;
  const publications: Publication[] = [];
  for (const publication of requested) {
    const target = await host.resolve(publication.target).catch((error: Error) => error);
    if (target instanceof Error) return retryableFailure("unroutable", messageOf(target));
    const problem = await problemIfMissing(session, target);
    if (problem) return publishFailure(problem);
    publications.push({ ...publication, target });
  }

  const longestWait = settings.ordered ? MAX_ORDERED_WAIT : WAIT_FOR_ROOM;
  let until: number | undefined;
  for (let next = 0, width = WINDOW; next < publications.length;) {
    const window = windowOf(publications.slice(next, next + width));
    next += window.length;
    const problems = await Promise.all(window.map((publication) => send(context, publication)));
    for (let [index, problem] of problems.entries()) {
      if (problem?.kind === "full") {
        // Publish one at a time from here on, so that nothing overtakes a nacked publication.
        width = 1;
        problem = await waitForRoom(context, window[index], until ??= Date.now() + longestWait);
      }
      if (problem) return publishFailure(problem);
    }
  }
}

/**
 * A large publication is sent alone: it may use a channel of its own, and order holds only within a
 * channel.
 */
function windowOf(candidates: Publication[]): Publication[] {
  const large = candidates.findIndex(({ body }) => body.length > SMALL_BODY);
  return large < 0 ? candidates : candidates.slice(0, Math.max(1, large));
}

function send(
  { inbound, trace }: MessageContext,
  publication: Publication,
): Promise<PublishProblem | undefined> {
  inbound.signal.throwIfAborted();
  const traced = (headers: Headers): Promise<PublishProblem | undefined> =>
    publish(inbound.session, withAddedHeaders(publication, headers), inbound.signal);
  return sendInSpan(publication, "event", trace, traced, (problem) => problem?.kind);
}

/**
 * Retries a nacked publication. The input message keeps its slot meanwhile, which is back-pressure.
 * The publication goes to a delay queue instead once `until` or the ack timeout is near, or if the
 * full queue's function is itself waiting for this function, which would deadlock.
 */
async function waitForRoom(
  context: MessageContext,
  publication: Publication,
  until: number,
): Promise<PublishProblem | undefined> {
  const { inbound, version: { host, topology, log } } = context;
  const readers = host.calleesOf(publication).map(({ version }) => version.topology.queue.name);
  const last = Math.min(until, (inbound.ackWindow?.to ?? Infinity) - BACKOFF.longest);
  using waits = new DisposableStack();
  for (const reader of readers) waits.use(host.waits.add(topology.queue.name, reader));
  return await retry(inbound.signal, async (failures) => {
    if (Date.now() >= last || host.waits.reaches(readers, topology.queue.name)) {
      return await send(context, { ...publication, delay: 1000 });
    }
    const problem = await send(context, publication);
    if (problem?.kind !== "full") return problem;
    if (shouldLog(failures)) log.warn("{cause}. Waiting for room", { cause: problem.message });
    return AGAIN;
  }, BACKOFF);
}
