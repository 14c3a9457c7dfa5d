// A quorum queue drops a message that is requeued more often than its delivery limit allows, and
// AMQP does not show a limit that a policy sets. So a reader requeues nothing. It publishes a copy
// of each letter to the end of the queue and then acks the letter. After a full rotation the
// letters are in their old order, each with a delivery count of zero.
//
// If the queue refuses a copy, that copy and all later ones wait in an overflow queue until the
// reader has finished. The overflow queue is classic, so it has no delivery limit.

import { getLogger } from "@logtape/logtape";
import type { Channel } from "amqplib";
import { AGAIN, retry } from "../../async/retry.ts";
import { NO_BYTES } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content, Received } from "../../message/message.ts";
import { fieldsOf, joinTable, scalarIn, splitTable } from "../../message/table.ts";
import { closeChannel } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import type { Receipt } from "../publish/confirm_channel.ts";
import { SMALL_BODY } from "../publish/publisher.ts";
import { type PublishProblem, sendTo } from "../publish/send.ts";
import { deadQueue } from "../topology/names.ts";
import { newId } from "./dead_letter.ts";
import { declareOverflowQueue } from "./overflow_queue.ts";
import { Pages, type Sessions, type Taken } from "./pages.ts";
import { overflowQueue } from "./reader_queues.ts";
import { copyLetter } from "./stored_letter.ts";

const log = getLogger(["warren", "broker"]);

/** How often a copy is offered to an overflow queue that refuses it. */
const OVERFLOW_TRIES = 8;

export class Rotation {
  /** Whether any letter has moved. If so, all the others must follow it to keep their order. */
  started = false;
  readonly #sessions: Sessions;
  readonly #source: string;
  readonly #queue: string;
  readonly #overflow: string;
  readonly #id = newId();
  /** Set once copies go to the overflow queue. See `#divert`. */
  #diversion?: Channel;
  #largestSent = SMALL_BODY;

  /** Throws, before any letter has been taken, if copies could not be made. */
  static async prepare(sessions: Sessions, source: string): Promise<Rotation> {
    const rotation = new Rotation(sessions, source);
    await checkPublishing(sessions.own, rotation.#queue);
    await declareOverflowQueue(sessions.own, rotation.#overflow);
    return rotation;
  }

  private constructor(sessions: Sessions, source: string) {
    this.#sessions = sessions;
    this.#source = source;
    this.#queue = deadQueue(source);
    this.#overflow = overflowQueue(this.#queue);
  }

  /** This reader's copy can come before letters that it has not seen, if its priority is higher. */
  isCopy({ properties }: Received): boolean {
    return scalarIn(splitTable(properties.headers), HEADER.reader) === this.#id;
  }

  /** Resolves with the letters whose copies the broker has confirmed. */
  async putBack(letters: Taken[]): Promise<Taken[]> {
    this.started ||= letters.length > 0;
    let left = letters;
    if (!this.#diversion && !letters.some(({ message }) => this.isCopy(message))) {
      left = await this.#sendAll(left, (copy) => this.#sendSigned(copy));
    }
    if (left.length > 0) {
      await this.#divert();
      left = await this.#sendAll(left, (copy) => this.#sendToOverflow(copy));
    }
    return letters.filter((letter) => !left.includes(letter));
  }

  /** Moves back from the overflow queue what there is room for. It is deleted if that is all. */
  async finish(): Promise<void> {
    const { own } = this.#sessions;
    await this[Symbol.asyncDispose]();
    if ((await own.borrow((channel) => channel.checkQueue(this.#overflow))).messageCount > 0) {
      await using pages = await Pages.open(this.#sessions, this.#overflow);
      let refused = false;
      for await (const page of pages.take(() => refused ? 0 : Infinity)) {
        const left = await this.#sendAll(page, (copy) => sendTo(own, this.#queue, copy));
        await pages.ack(page.filter((letter) => !left.includes(letter)));
        refused ||= left.length > 0;
      }
      if (refused) return;
    }
    await own.borrow((channel) => channel.deleteQueue(this.#overflow, { ifEmpty: true }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#diversion) await closeChannel(this.#diversion);
  }

  /**
   * The policy that limits the dead-letter queue may limit the overflow queue too. A limit counts
   * only ready messages, so a consumer that never acks keeps room in it.
   */
  async #divert(): Promise<void> {
    if (this.#diversion) return;
    this.#diversion = await this.#sessions.shared.channel();
    await this.#diversion.consume(this.#overflow, () => {});
  }

  /** Sends copies in order, and resolves with the letters whose copies the broker did not take. */
  async #sendAll(
    letters: Taken[],
    send: (copy: Content) => Promise<PublishProblem | undefined>,
  ): Promise<Taken[]> {
    const problems: Promise<PublishProblem | undefined>[] = [];
    for (const { message } of letters) {
      // A body larger than any before gets a channel of its own, so send it alone to keep the
      // order.
      const alone = message.body.length > this.#largestSent;
      if (alone) await Promise.all(problems);
      problems.push(send(copyLetter(message, this.#source, this.#sessions.own)));
      if (alone && !await problems.at(-1)) this.#largestSent = message.body.length;
    }
    const met = await Promise.all(problems);
    return letters.filter((_, index) => met[index]);
  }

  async #sendSigned({ properties, body }: Content): Promise<PublishProblem | undefined> {
    const fields = [...splitTable(properties.headers), ...fieldsOf({ [HEADER.reader]: this.#id })];
    const signed = { ...properties, headers: joinTable(fields) };
    return await sendTo(this.#sessions.own, this.#queue, { properties: signed, body });
  }

  #sendToOverflow(copy: Content): Promise<PublishProblem | undefined> {
    const { own } = this.#sessions;
    return retry(own.signal, async (failures) => {
      const problem = await sendTo(own, this.#overflow, copy);
      if (problem?.kind === "full" && failures < OVERFLOW_TRIES) return AGAIN;
      if (problem) {
        log.warn("A letter goes back to {queue} as it is, which counts as a delivery. {cause}", {
          queue: this.#queue,
          cause: problem.message,
        });
      }
      return problem;
    }, { first: 10 });
  }
}

/** A broker tells of an alarm, or of a missing permission, only to a connection that publishes. */
async function checkPublishing(session: Session, queue: string): Promise<void> {
  const answered = new AbortController();
  const sendToNoQueue = (): Promise<Receipt> =>
    session.publisher.send("", "", { properties: {}, body: NO_BYTES }, false);
  // The publish at which the broker blocks a connection may still be confirmed. The next is not.
  const second = sendToNoQueue().then(sendToNoQueue);
  const cause = await Promise.race([
    second.then((receipt) => receipt.status === "refused" ? receipt.reason : undefined),
    retry(answered.signal, () => session.blocked ?? AGAIN, { first: 10 }),
  ]).finally(() => answered.abort());
  if (cause === undefined) return;
  throw new Error(
    `Reading the quorum queue "${queue}" publishes its letters again, ` +
      `and the broker accepts no publishes: ${cause}`,
  );
}
