import { getLogger } from "@logtape/logtape";
import { AGAIN, retry } from "../async/retry.ts";
import type { Content } from "../contract/message.ts";
import { replyText } from "./connect.ts";
import type { Receipt } from "./lane.ts";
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
  const send = (): Promise<Receipt> => session.publisher.send("", queue, content, true);
  await retry(signal, async (failures) => {
    let cause = "the queue is full or not available";
    let receipt = await send();
    if (receipt.status === "returned") {
      await declareOnce(session, queue, declare).catch((error) => cause = replyText(error));
      receipt = await send();
    }
    if (receipt.status === "confirmed") return;
    if (receipt.status === "refused") {
      if (receipt.code === TOO_LARGE) throw new TooLarge(receipt.reason);
      cause = receipt.reason;
    }
    if (failures % 16 === 4) {
      log.error("Cannot put a message in {queue}: {cause}. Holding it", { queue, cause });
    }
    return AGAIN;
  });
}

/** All messages that were on their way to a missing queue come back, and one declaration serves all. */
function declareOnce(session: Session, queue: string, declare: () => Promise<void>): Promise<void> {
  const underWay = declarations.get(session) ?? new Map<string, Promise<void>>();
  declarations.set(session, underWay);
  if (!underWay.has(queue)) underWay.set(queue, declare().finally(() => underWay.delete(queue)));
  return underWay.get(queue)!;
}
