import { getLogger } from "@logtape/logtape";
import { AGAIN, retry, shouldLog } from "../../async/retry.ts";
import type { Content } from "../../message/message.ts";
import { replyText } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import type { Receipt } from "./confirm_channel.ts";
import { type Publisher, TOO_LARGE } from "./publisher.ts";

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
export async function publishUntilConfirmed(
  session: Session,
  queue: string,
  content: Content,
  declare: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  await retry(signal, async (failures) => {
    const cause = await publishOnce(session, queue, content, declare);
    if (cause === undefined) return;
    if (shouldLog(failures)) {
      log.error("Cannot put a message in {queue}: {cause}. Holding it", { queue, cause });
    }
    return AGAIN;
  });
}

/** One attempt of `publishUntilConfirmed`. Resolves with the cause if it fails. */
export async function publishOnce(
  session: Session,
  queue: string,
  content: Content,
  declare: () => Promise<void>,
  publisher: Publisher = session.publisher,
): Promise<string | undefined> {
  const send = (): Promise<Receipt> => publisher.send("", queue, content, true);
  let cause = "the queue is full or not available";
  let receipt = await send();
  if (receipt.status === "returned") {
    await declareOnce(session, queue, declare).catch((error) => cause = replyText(error));
    receipt = await send();
  }
  if (receipt.status === "confirmed") return undefined;
  if (receipt.status !== "refused") return cause;
  if (receipt.code === TOO_LARGE) throw new TooLarge(receipt.reason);
  return receipt.reason;
}

/**
 * The broker returns every publish to a missing queue, so those publishes share one declaration.
 */
function declareOnce(session: Session, queue: string, declare: () => Promise<void>): Promise<void> {
  const underWay = declarations.get(session) ?? new Map<string, Promise<void>>();
  declarations.set(session, underWay);
  if (!underWay.has(queue)) underWay.set(queue, declare().finally(() => underWay.delete(queue)));
  return underWay.get(queue)!;
}
