// A stream holds its slot for as long as it likes, but its early ack lets the broker deliver another
// message. That one must not wait here for ever: another host may have room, and at its
// `consumer_timeout` the broker would close the channel, and so cut every stream.

import { onAbort } from "../../async/abort.ts";
import type { Semaphore } from "../../async/semaphore.ts";

/** In milliseconds. */
const LONGEST_WAIT = 5000;

/** How many of one function's calls are streaming in this host. */
export interface OpenStreams {
  count: number;
}

/** As `slots.acquire`, but gives up after a short time, or at the caller's `deadline`. */
export async function acquireBehindStreams(
  slots: Semaphore,
  stopping: AbortSignal,
  deadline: number = Infinity,
): Promise<true | undefined> {
  if (stopping.aborted) return undefined;
  const over = new AbortController();
  const timer = setTimeout(
    () => over.abort(),
    Math.max(0, Math.min(LONGEST_WAIT, deadline + 1 - Date.now())),
  );
  const unsubscribe = onAbort(stopping, () => over.abort());
  const acquired = await slots.acquire(over.signal);
  clearTimeout(timer);
  unsubscribe();
  return acquired;
}
