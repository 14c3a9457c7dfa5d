// Two readers of one queue would each see a part of it, so all hosts and commands take turns.

import { AGAIN, retry } from "../../async/retry.ts";
import { tryLock } from "../connection/lock.ts";
import { Session } from "../connection/session.ts";
import type { Sessions } from "./pages.ts";
import { readerLockQueue } from "./reader_queues.ts";

export interface Turn extends Sessions, AsyncDisposable {}

export interface Waiting {
  signal?: AbortSignal;
  /** Called once, if another reader has the queue. */
  onWait?(): void;
}

/** Resolves with nothing if `signal` aborts first. A turn ends with its connection. */
export async function takeTurn(
  shared: Session,
  queue: string,
  { signal, onWait }: Waiting,
): Promise<Turn | undefined> {
  const own = await Session.open(shared.address, "warren reads dead letters");
  // A broker does not read the close of a connection that it has blocked.
  const close = async (): Promise<void> => own.blocked ? own.end() : await own.close();
  try {
    const lock = await retry(signal ?? own.signal, async (failures) => {
      if (failures === 1) onWait?.();
      return await tryLock(own, readerLockQueue(queue)) ?? AGAIN;
    }, { longest: 1000 });
    return { own, shared, [Symbol.asyncDispose]: () => lock.release().then(close) };
  } catch (error) {
    await close();
    if (!signal?.aborted) throw error;
  }
}
