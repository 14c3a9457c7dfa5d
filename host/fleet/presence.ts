// Which other hosts there are, as their heartbeats tell.

import type { Heartbeat } from "./protocol.ts";
import { MAX_HOSTS } from "./questions.ts";

/** In milliseconds: between two heartbeats, until a silent host is gone, and until it is dropped. */
export const HEARTBEAT = 4000;
export const GONE_AFTER = 3 * HEARTBEAT;
const FORGET_AFTER = 10 * 60_000;

export interface HostView {
  name: string;
  /** Of Warren. */
  version: string;
  /** In milliseconds. For a host that has gone, up to its last heartbeat. */
  uptime: number;
  /** It fell silent without saying goodbye. */
  gone: boolean;
}

export interface Peer extends HostView {
  heartbeat: Heartbeat;
  /** Where it takes questions. */
  queue: string;
}

interface Heard {
  heartbeat: Heartbeat;
  queue: string;
  at: number;
  /** When it counts as gone, unless it is heard again. */
  deadline: number;
}

export class Presence {
  readonly #heard = new Map<string, Heard>();

  /** True if the host is new or has reconnected, and so does not know of this one yet. */
  hear(heartbeat: Heartbeat, queue: string, now: number = performance.now()): boolean {
    const before = this.#heard.get(heartbeat.name);
    // The map stays in the order of the last heartbeats, so the longest silent hosts go first.
    this.#heard.delete(heartbeat.name);
    this.#heard.set(heartbeat.name, { heartbeat, queue, at: now, deadline: now + GONE_AFTER });
    for (const [name, { at }] of this.#heard) {
      if (this.#heard.size <= MAX_HOSTS && now - at < FORGET_AFTER) break;
      this.#heard.delete(name);
    }
    return before?.queue !== queue;
  }

  /** Call while this host hears nothing, not even itself. The others' silence then means nothing. */
  extendDeadlines(now: number = performance.now()): void {
    for (const heard of this.#heard.values()) {
      if (now < heard.deadline) heard.deadline = now + GONE_AFTER;
    }
  }

  forget(name: string): void {
    this.#heard.delete(name);
  }

  /** Those of every project in the vhost. */
  peers(now: number = performance.now()): Peer[] {
    return [...this.#heard.values()].flatMap(({ heartbeat, queue, at, deadline }) => {
      const silence = Math.round(now - at);
      if (silence >= FORGET_AFTER) return [];
      const { name, version, uptime } = heartbeat;
      const gone = now >= deadline;
      return { name, version, uptime: gone ? uptime : uptime + silence, gone, heartbeat, queue };
    });
  }
}
