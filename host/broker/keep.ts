import { getLogger } from "@logtape/logtape";
import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Content } from "../contract/message.ts";
import { replyText } from "./connect.ts";
import { TOO_LARGE } from "./publisher.ts";
import type { Session } from "./session.ts";

const log = getLogger(["warren", "broker"]);

const declarations = new WeakMap<Session, Map<string, Promise<void>>>();

/** The message can never be put in that queue. */
export class TooLarge extends Error {
  override name = "TooLarge";
}

/**
 * Puts a message in a queue that Warren looks after, and resolves once the broker has it there. A
 * missing queue is declared again. Any other trouble is waited out until `signal` aborts, because
 * the alternative is to lose the message.
 */
export async function keep(
  session: Session,
  queue: string,
  content: Content,
  declare: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  for (let failures = 0;; failures++) {
    signal.throwIfAborted();
    const receipt = await session.publisher.send("", queue, content, true);
    if (receipt.status === "confirmed") return;
    let cause = "the queue is full or not available";
    if (receipt.status === "refused") {
      if (receipt.code === TOO_LARGE) throw new TooLarge(receipt.reason);
      cause = receipt.reason;
    } else if (receipt.status === "returned") {
      await declareOnce(session, queue, declare).catch((error) => cause = replyText(error));
      if (failures === 0) continue;
    }
    if (failures % 16 === 4) {
      log.error("Cannot put a message in {queue}: {cause}. Holding it", { queue, cause });
    }
    await sleep(backoffDelay(failures), signal);
  }
}

/** All messages that were on their way to a missing queue come back, and one declaration serves all. */
function declareOnce(session: Session, queue: string, declare: () => Promise<void>): Promise<void> {
  const underWay = declarations.get(session) ?? new Map<string, Promise<void>>();
  declarations.set(session, underWay);
  if (!underWay.has(queue)) underWay.set(queue, declare().finally(() => underWay.delete(queue)));
  return underWay.get(queue)!;
}
