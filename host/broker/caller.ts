// The calling side of RPC, shared by `warren/client`, the commands, the gateway and `ctx.call`.

import { CallError } from "../contract/call_error.ts";
import { messageOf } from "../contract/errors.ts";
import { HEADER } from "../contract/header_names.ts";
import { type Content, describeTarget, type Publication } from "../contract/message.ts";
import { fieldsOf, type Headers, joinTable, splitTable } from "../contract/table.ts";
import { formatDuration } from "../contract/units.ts";
import { unlessAborted } from "../contract/waiting.ts";
import type { Broker } from "./broker.ts";
import { closeChannel } from "./connect.ts";
import { replyQueue } from "./names.ts";
import { lookFor, type Obstacle, publish, sendTo } from "./send.ts";
import type { Session } from "./session.ts";
import { toReceived } from "./wire.ts";

export interface Patience {
  /** Milliseconds, which include any wait for a connection. */
  timeout: number;
  signal?: AbortSignal;
}

/** The longest that a timer can wait. */
const MAX_TIMEOUT = 2 ** 31 - 1;

const CODES = {
  missing: "unroutable",
  refused: "unroutable",
  full: "unavailable",
  too_large: "too_large",
};

/**
 * A queue for replies, and the calls that wait on it. Direct reply-to would tie every call to one
 * publishing channel, which any one call to a missing exchange could close.
 */
interface Inbox {
  queue: string;
  waiting: Map<unknown, { resolve(reply: Content): void; reject(error: Error): void }>;
}

export class Caller {
  readonly #broker: Broker;
  readonly #inboxes = new WeakMap<Session, Promise<Inbox>>();

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** Resolves with the reply, which may be an error reply. `marks` are added as headers. */
  call(
    { target, properties, body }: Publication,
    patience: Patience,
    marks: Headers,
  ): Promise<Content> {
    const deadline = Date.now() + patience.timeout;
    const late = `No reply came from the ${describeTarget(target)}`;
    return this.#within(patience, late, async (session, signal) => {
      const { queue, waiting } = await this.#inbox(session);
      signal.throwIfAborted();
      const added = fieldsOf({ ...marks, [HEADER.deadline]: deadline });
      const others = splitTable(properties.headers)
        .filter(({ name }) => !added.some((field) => field.name === name));
      const correlationId = crypto.randomUUID();
      const headers = joinTable([...others, ...added]);
      const request = {
        body,
        properties: { ...properties, headers, correlationId, replyTo: queue },
      };
      return await new Promise<Content>((resolve, reject) => {
        waiting.set(correlationId, { resolve, reject });
        signal.addEventListener("abort", () => waiting.delete(correlationId));
        // With no queue to take it, a request to an exchange would only time out.
        sendTo(session, target, request, true).then(refuseAt).catch(reject);
      });
    });
  }

  /** Resolves once the broker has confirmed the message. */
  send(publication: Publication, patience: Patience): Promise<void> {
    return this.#within(
      patience,
      "The broker did not confirm the message",
      async (session, signal) => {
        if (publication.delay > 0) refuseAt(await lookFor(session, publication.target));
        refuseAt(await publish(session, publication, signal));
      },
    );
  }

  /** `work`'s signal aborts when it has ended, one way or another. */
  async #within<Result>(
    { timeout, signal }: Patience,
    late: string,
    work: (session: Session, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    signal?.throwIfAborted();
    const over = new AbortController();
    const cancel = (): void => over.abort(signal?.reason);
    signal?.addEventListener("abort", cancel);
    let session: Session | undefined;
    const timer = setTimeout(() => {
      const [code, what] = session
        ? ["timeout", late]
        : ["unavailable", "The broker was not reached"];
      over.abort(new CallError(code, `${what} within ${formatDuration(timeout)}`));
    }, Math.min(timeout, MAX_TIMEOUT));
    try {
      session = await this.#broker.session(over.signal);
      // amqplib would buffer without limit for as long as the alarm lasts.
      if (session.blocked) throw new Error(`it accepts no messages: ${session.blocked}`);
      return await unlessAborted(work(session, over.signal), over.signal);
    } catch (error) {
      if (over.signal.aborted) throw over.signal.reason;
      if (error instanceof CallError) throw error;
      throw new CallError("unavailable", `The broker is not available: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      over.abort(null);
    }
  }

  #inbox(session: Session): Promise<Inbox> {
    let inbox = this.#inboxes.get(session);
    if (!inbox) {
      inbox = openInbox(session, () => this.#inboxes.delete(session));
      this.#inboxes.set(session, inbox);
      inbox.catch(() => this.#inboxes.delete(session));
    }
    return inbox;
  }
}

async function openInbox(session: Session, onClose: () => void): Promise<Inbox> {
  const inbox: Inbox = { queue: replyQueue(crypto.randomUUID()), waiting: new Map() };
  const channel = await session.channel();
  channel.on("close", () => {
    onClose();
    const error = new Error("the connection was lost before the reply came");
    for (const { reject } of inbox.waiting.values()) reject(error);
  });
  await channel.assertQueue(inbox.queue, { exclusive: true, autoDelete: true, durable: false });
  await channel.consume(inbox.queue, (message) => {
    if (!message) return closeChannel(channel);
    const reply = toReceived(message);
    // A late or duplicate reply finds no one waiting.
    inbox.waiting.get(reply.properties.correlationId)?.resolve(reply);
  }, { noAck: true });
  return inbox;
}

function refuseAt(obstacle: Obstacle | undefined): void {
  if (obstacle) throw new CallError(CODES[obstacle.kind], obstacle.message);
}
