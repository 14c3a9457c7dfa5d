// A function's latest attempts, for the dashboard. Each message leaves one and few are ever read, so
// their trace ids are parsed only on demand.

import { readable } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { idsIn, type Trace } from "./trace.ts";

/** What became of a failed attempt. */
export type Fate = "retried" | "error_reply" | "dead_letter";

/** An attempt that has ended. */
export interface Attempt {
  message: Content;
  request: boolean;
  attempt: number;
  duration: number;
  trace?: Trace;
}

export interface CallIds {
  messageId?: string;
  correlationId?: string;
  traceId?: string;
  spanId?: string;
  /** The span of the call that caused this one. */
  parentId?: string;
}

export class RecentCall {
  /** Milliseconds since 1970, when it ended. */
  readonly at: number;
  /** Milliseconds from when it was ready for a worker. */
  readonly duration: number;
  readonly attempt: number;
  readonly request: boolean;
  readonly failure?: { code: string; message: string; stack?: string; fate: Fate; id?: string };
  readonly #messageId?: string;
  readonly #correlationId?: string;
  readonly #cause?: string;
  readonly #parentId?: string;

  constructor(
    { message, duration, attempt, request, trace }: Attempt,
    failure: RecentCall["failure"],
  ) {
    this.at = Date.now();
    this.duration = duration;
    this.attempt = attempt;
    this.request = request;
    this.failure = failure;
    // As text, since a view would keep the whole buffer of its socket read in memory.
    this.#messageId = readable(message.properties.messageId);
    this.#correlationId = readable(message.properties.correlationId);
    this.#cause = trace?.cause;
    this.#parentId = trace?.parentId;
  }

  ids(): CallIds {
    const { traceId, spanId } = idsIn(this.#cause);
    const [messageId, correlationId] = [this.#messageId, this.#correlationId];
    return { messageId, correlationId, traceId, spanId, parentId: this.#parentId };
  }
}

/** The last `size` items. */
export class Ring<Item> {
  readonly #items: Item[] = [];
  readonly #size: number;
  #count = 0;

  constructor(size: number) {
    this.#size = size;
  }

  add(item: Item): void {
    this.#items[this.#count++ % this.#size] = item;
  }

  newestFirst(): Item[] {
    const split = this.#count % this.#size;
    return [...this.#items.slice(split), ...this.#items.slice(0, split)].reverse();
  }
}
