// A stream may never end, so nothing may wait for its end. It holds its slot all that time, but its
// early ack lets the broker deliver another message. That one must not wait here for ever: another
// host may have room, and at its `consumer_timeout` the broker would close the channel, and so cut
// every stream.

import { onAbort } from "../../async/abort.ts";
import type { Semaphore } from "../../async/semaphore.ts";
import { sleep } from "../../async/sleep.ts";
import type { MessageContext } from "../context.ts";

/** In milliseconds. */
const LONGEST_WAIT = 5000;

/** Resolves if the message's reply begins to stream. Call it before the function runs. */
export function whenStreaming(context: MessageContext): Promise<void> {
  return (context.streamBegun ??= Promise.withResolvers()).promise;
}

/**
 * As `slots.acquire`, but gives up if a stream is open after a short time, or at the caller's
 * deadline. A call that holds a slot now may begin its stream later, so it keeps checking.
 */
export async function acquireUnlessBehindStreams(
  slots: Semaphore,
  { openStreams, deadline = Infinity, inbound: { stopping } }: MessageContext,
): Promise<true | undefined> {
  if (stopping.aborted) return undefined;
  const over = new AbortController();
  const unsubscribe = onAbort(stopping, () => over.abort());
  const acquired = slots.acquire(over.signal).finally(() => over.abort());
  let wait = Math.max(0, Math.min(LONGEST_WAIT, deadline + 1 - Date.now()));
  for (; !over.signal.aborted; wait = LONGEST_WAIT) {
    await sleep(wait, over.signal);
    if (openStreams.count > 0) over.abort();
  }
  unsubscribe();
  return await acquired;
}
