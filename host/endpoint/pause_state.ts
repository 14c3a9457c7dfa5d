// Whether one function is paused. The state is stored in the broker, and this host follows it.

import pLimit from "p-limit";
import type { Session } from "../broker/connection/session.ts";
import { isPaused, setPaused } from "../broker/fleet/pause_marker.ts";
import type { Version } from "../dispatch/version.ts";

interface Pausable {
  readonly version: Version;
  pause(): Promise<void>;
  resume(): void;
}

export class PauseState {
  readonly #endpoint: Pausable;
  /** One reading at a time, so that an older one cannot overwrite a newer. */
  readonly #inTurn = pLimit(1);
  #last?: { session: Session; queue: string; paused: boolean; at: number };
  /** Resolves when the latest pause has stopped the consumer. */
  #stopped?: Promise<void>;

  constructor(endpoint: Pausable) {
    this.#endpoint = endpoint;
  }

  get paused(): boolean {
    return this.#last?.paused ?? false;
  }

  /** When the latest reading began, by `performance.now`. */
  get readAt(): number {
    return this.#last?.at ?? -Infinity;
  }

  /** Reads the state once in each session. Returns undefined if the state is already known. */
  learn(session: Session): Promise<void> | undefined {
    if (this.#isKnownIn(session)) return undefined;
    return this.#inTurn(() => this.#isKnownIn(session) ? undefined : this.#read(session));
  }

  /** Reads the state again. If that is "paused", it resolves when no more messages will start. */
  async refresh(session: Session): Promise<void> {
    await this.#inTurn(() => this.#read(session));
    await this.#stopped;
  }

  #isKnownIn(session: Session): boolean {
    const last = this.#last;
    return last?.session === session && last.queue === this.#endpoint.version.settings.queue.name;
  }

  async #read(session: Session): Promise<void> {
    const { settings: { queue: { name: queue } }, log } = this.#endpoint.version;
    // An edit that gives a paused function another queue takes the pause along.
    if (this.#last?.paused && this.#last.queue !== queue) await setPaused(session, queue, true);
    const [at, before, paused] = [performance.now(), this.paused, await isPaused(session, queue)];
    this.#last = { session, queue, paused, at };
    if (paused === before) return;
    if (paused) {
      this.#stopped = this.#endpoint.pause();
      log.info("Paused. Its messages wait in the queue", { event: "intake_paused" });
    } else {
      this.#endpoint.resume();
      log.info("No longer paused", { event: "intake_resumed" });
    }
  }
}
