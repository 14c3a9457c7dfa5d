// The calling side of RPC, shared by `warren/client`, the commands, the gateway and `ctx.call`.

import { CallError } from "../../api/call_error.ts";
import { messageOf } from "../../api/errors.ts";
import type { Headers } from "../../api/message.ts";
import { unlessAborted } from "../../async/abort.ts";
import { formatDuration } from "../../api/units.ts";
import { readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, describeTarget, type Publication } from "../../message/message.ts";
import { fieldsOf, joinTable, scalarIn, splitTable } from "../../message/table.ts";
import { listen } from "../amqp/wire.ts";
import type { Broker } from "../connection/broker.ts";
import { closeChannel } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { problemIfMissing, publish, type PublishProblem, sendTo } from "../publish/send.ts";
import { type Carrier, sendInSpan } from "../publish/tracing.ts";
import { declareExclusiveQueue } from "../topology/declare.ts";
import { replyQueue } from "../topology/names.ts";
import { Skew } from "./clock_skew.ts";

export interface CallLimits {
  /** Milliseconds, which include any wait for a connection. */
  timeout: number;
  signal?: AbortSignal;
  /** The trace that the message belongs to, in place of the active span. */
  trace?: Carrier;
}

/** A request that is ready to be sent. `signal` aborts at the end, with `null` if a reply came. */
export interface OpenCall {
  request: Publication;
  session: Session;
  signal: AbortSignal;
}

/**
 * Delivers a request. Resolves with the reply of a local call, or with nothing if the reply queue
 * gets it.
 */
export type Route = (call: OpenCall) => Promise<Content | undefined>;

export const sendRequest = async ({ session, request }: OpenCall): Promise<undefined> =>
  // Mandatory, since an unroutable request would otherwise only time out.
  void throwIfProblem(await sendTo(session, request.target, request, true));

/** The longest that a timer can wait. */
export const MAX_TIMEOUT = 2 ** 31 - 1;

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
interface ReplyQueue {
  queue: string;
  waiting: Map<unknown, { resolve(reply: Content): void; reject(error: Error): void }>;
}

export class Caller {
  readonly #broker: Broker;
  readonly #replyQueues = new WeakMap<Session, Promise<ReplyQueue>>();
  readonly #skew = new Skew();

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** Resolves with the reply, which may be an error reply. `extraHeaders` are added as headers. */
  call(
    request: Publication,
    limits: CallLimits,
    extraHeaders: Headers,
    route: Route = sendRequest,
  ): Promise<Content> {
    const send = (traced: Publication): Promise<Content> =>
      this.#call(traced, limits, extraHeaders, route);
    return sendInSpan(request, "call", limits.trace, send, errorCodeOf);
  }

  /** Resolves once the broker has confirmed the message. */
  send(event: Publication, limits: CallLimits, extraHeaders?: Headers): Promise<void> {
    return sendInSpan(
      extraHeaders ? withAddedHeaders(event, extraHeaders) : event,
      "event",
      limits.trace,
      (traced) => this.#send(traced, limits),
    );
  }

  #call(
    request: Publication,
    limits: CallLimits,
    extraHeaders: Headers,
    route: Route,
  ): Promise<Content> {
    const { target, delay, properties: { replyTo, correlationId } } = request;
    if (delay > 0 || replyTo !== undefined || correlationId !== undefined) {
      const text = "A call cannot set delay, replyTo or correlationId. Those are for events";
      return Promise.reject(new CallError("bad_input", text));
    }
    const end = performance.now() + limits.timeout;
    const late = `No reply came from the ${describeTarget(target)}`;
    return this.#within(limits, late, async (session, signal) => {
      const replies = await this.#replyQueue(session);
      for (let first = true;; first = false) {
        signal.throwIfAborted();
        const deadline = this.#skew.deadline(target, end - performance.now());
        const marked = withAddedHeaders(request, { ...extraHeaders, [HEADER.deadline]: deadline });
        const reply = await ask(replies, { request: marked, session, signal }, route);
        const expired = this.#skew.learn(target, deadline, reply);
        // The host called the request expired, but there is time left here, so the two clocks
        // differ.
        if (!(expired && first && performance.now() < end)) return reply;
      }
    });
  }

  #send(publication: Publication, limits: CallLimits): Promise<void> {
    return this.#within(
      limits,
      "The broker did not confirm the message",
      async (session, signal) => {
        if (publication.delay > 0) {
          throwIfProblem(await problemIfMissing(session, publication.target));
        }
        throwIfProblem(await publish(session, publication, signal));
      },
    );
  }

  /** `work`'s signal aborts when it has ended, one way or another. */
  async #within<Result>(
    { timeout, signal }: CallLimits,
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
      const why = session?.blocked ? `. The broker accepts no messages: ${session.blocked}` : "";
      over.abort(new CallError(code, `${what} within ${formatDuration(timeout)}${why}`));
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

  #replyQueue(session: Session): Promise<ReplyQueue> {
    let replies = this.#replyQueues.get(session);
    if (!replies) {
      replies = openReplyQueue(session, () => this.#replyQueues.delete(session));
      this.#replyQueues.set(session, replies);
      replies.catch(() => this.#replyQueues.delete(session));
    }
    return replies;
  }
}

export function withAddedHeaders(request: Publication, extraHeaders: Headers): Publication {
  const added = fieldsOf(extraHeaders);
  const others = splitTable(request.properties.headers)
    .filter(({ name }) => !added.some((field) => field.name === name));
  const headers = joinTable([...others, ...added]);
  return { ...request, properties: { ...request.properties, headers } };
}

function ask({ queue, waiting }: ReplyQueue, call: OpenCall, route: Route): Promise<Content> {
  const correlationId = crypto.randomUUID();
  const properties = { ...call.request.properties, correlationId, replyTo: queue };
  return new Promise((resolve, reject) => {
    waiting.set(correlationId, { resolve, reject });
    call.signal.addEventListener("abort", () => waiting.delete(correlationId));
    route({ ...call, request: { ...call.request, properties } })
      .then((reply) => reply && resolve(reply), reject);
  });
}

async function openReplyQueue(session: Session, onClose: () => void): Promise<ReplyQueue> {
  const replies: ReplyQueue = { queue: replyQueue(crypto.randomUUID()), waiting: new Map() };
  const channel = await session.channel();
  channel.on("close", () => {
    onClose();
    const error = new Error("the connection was lost before the reply came");
    for (const { reject } of replies.waiting.values()) reject(error);
  });
  await declareExclusiveQueue(channel, replies.queue);
  listen(channel, {
    // A late or duplicate reply finds no one waiting.
    delivered: (reply) =>
      replies.waiting.get(readable(reply.properties.correlationId))?.resolve(reply),
  });
  await channel.consume(replies.queue, () => closeChannel(channel), { noAck: true });
  return replies;
}

function errorCodeOf({ properties }: Content): string | undefined {
  const code = scalarIn(splitTable(properties.headers), HEADER.error);
  return typeof code === "string" ? code : undefined;
}

function throwIfProblem(problem: PublishProblem | undefined): void {
  if (problem) throw new CallError(CODES[problem.kind], problem.message);
}
