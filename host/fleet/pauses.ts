// How hosts learn that a pause has changed. A notice only tells them to read the broker's marker
// again, so the order of notices does not matter, and racing changes end the same everywhere.

import { z } from "zod";
import { sleep } from "../async/sleep.ts";
import type { Session } from "../broker/connection/session.ts";
import type { HostQueue } from "../broker/fleet/host_queue.ts";
import { setPaused } from "../broker/fleet/pause_marker.ts";
import type { Endpoint } from "../endpoint/endpoint.ts";
import { encode, shortId } from "./protocol.ts";
import type { Question } from "./questions.ts";

/** The notice is a question, so that whoever sends it learns when a host has acted. */
export const PAUSE_NOTICE = "pause";
export const noticeSchema = z.array(z.string().max(64)).max(100);

/** In milliseconds: between two rounds, and how long a notice keeps its queues in the rounds. */
export const ROUND = 2000;
const FOLLOW_UP = 3 * ROUND;

/** How many paused functions a round looks at, in case the notice of a resume was lost. */
const RECHECKED = 8;

/** Whether a host gets notices, or why not: an alarm blocks them, or it has no queue for them. */
export type NoticeState = "received" | "alarm" | "no_queue";

/** How long a reading is relied on at most, in milliseconds. */
const MAX_AGE: Record<NoticeState, number> = { received: 3_600_000, alarm: 8000, no_queue: 28_000 };

/** Changes the markers. Resolves with the notice to send next. */
export async function changePause(
  session: Session,
  via: HostQueue | undefined,
  queues: readonly string[],
  paused: boolean,
): Promise<Question<unknown>> {
  const notice = { topic: PAUSE_NOTICE, input: queues.map(shortId) };
  // Hosts go on reading for a while after a notice. So this one serves if the next is never sent.
  if (via && !via.sender.blocked) {
    const sent = via.send(encode({ kind: "question", id: -1, ...notice })).catch(() => {});
    await Promise.race([sent, sleep(200, via.sender.alarm)]);
  }
  for (const queue of queues) await setPaused(session, queue, paused);
  return { ...notice, schema: z.unknown(), timeout: 2000 };
}

/** Decides when this host's functions read their markers, apart from once in each session. */
export class PauseFollower {
  readonly #endpoints: () => Map<string, Endpoint>;
  readonly #followUntil = new WeakMap<Endpoint, number>();
  /** A reading from before this time may have missed a notice. */
  #staleBefore = 0;
  #round?: Promise<unknown>;

  /** `endpoints` gives them by the ids of their queues. */
  constructor(endpoints: () => Map<string, Endpoint>) {
    this.#endpoints = endpoints;
  }

  /** Resolves when the functions on those queues have acted on their markers. */
  async notice(session: Session, ids: readonly string[]): Promise<void> {
    const all = this.#endpoints();
    await Promise.all(
      ids.flatMap((id) => all.get(id) ?? []).map((endpoint) => {
        this.#followUntil.set(endpoint, performance.now() + FOLLOW_UP);
        return endpoint.pauseState.refresh(session);
      }),
    );
  }

  /** Another host has these paused. Where this one has not, one of the two has missed a notice. */
  compare(session: Session, ids: readonly string[]): Promise<void> {
    const all = this.#endpoints();
    return this.notice(session, ids.filter((id) => all.get(id)?.pauseState.paused === false));
  }

  /** Call when notices may have been missed until now. */
  invalidate(): void {
    this.#staleBefore = performance.now();
  }

  /** Reading a marker that exists leaves nothing in the broker's log, so each round does that. */
  round(session: Session, state: NoticeState): void {
    const now = performance.now();
    if (state !== "received") this.invalidate();
    const oldest = Math.max(now - MAX_AGE[state], state === "received" ? this.#staleBefore : 0);
    const endpoints = [...this.#endpoints().values()];
    const rechecked = endpoints.filter(({ pauseState }) => pauseState.paused)
      .sort((a, b) => a.pauseState.readAt - b.pauseState.readAt).slice(0, RECHECKED);
    // A round that the broker has not answered yet is not joined by another.
    this.#round ??= Promise.allSettled(endpoints.map((endpoint) => {
      const { pauseState } = endpoint;
      const followed = now < (this.#followUntil.get(endpoint) ?? 0);
      const due = followed || rechecked.includes(endpoint) || pauseState.readAt < oldest;
      return pauseState.learn(session) ?? (due && pauseState.refresh(session));
    })).then(() => this.#round = undefined);
  }
}
