// The calling side of RPC, shared by `warren/client`, the commands, the gateway and `ctx.call`.

import { CallError } from "../../api/call_error.ts";
import { messageOf } from "../../api/errors.ts";
import type { Headers } from "../../api/message.ts";
import { onAbort, unlessAborted } from "../../async/abort.ts";
import { formatDuration } from "../../api/units.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, describeTarget, type Publication } from "../../message/message.ts";
import { withAddedHeaders } from "../../message/outgoing.ts";
import { type Stream, streamOf } from "../../message/stream.ts";
import { scalarIn, splitTable } from "../../message/table.ts";
import type { Broker } from "../connection/broker.ts";
import type { Session } from "../connection/session.ts";
import { problemIfMissing, publish, type PublishProblem, sendTo } from "../publish/send.ts";
import { type Carrier, sendInSpan } from "../publish/tracing.ts";
import { Skew } from "./clock_skew.ts";
import { type ReplyQueue, replyQueueOf } from "./reply_queue.ts";
import { cut, kindOf } from "./stream_link.ts";
import { StreamReader } from "./stream_reader.ts";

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

export class Caller {
  readonly #broker: Broker;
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
      this.#call(traced, limits, extraHeaders, route, false);
    return sendInSpan(request, "call", limits.trace, send, errorCodeOf);
  }

  /**
   * As `call`, for a caller that can read a stream. `limits` last until the stream has begun, and
   * it must then be read to its end or closed. An ordinary reply is a stream of one value.
   */
  async stream(
    request: Publication,
    limits: CallLimits,
    extraHeaders: Headers,
    route: Route = sendRequest,
  ): Promise<Stream> {
    const send = (traced: Publication): Promise<Content> =>
      this.#call(traced, limits, extraHeaders, route, true);
    const reply = await sendInSpan(request, "call", limits.trace, send, errorCodeOf);
    if (kindOf(reply) !== "open") return streamOf(reply);
    const session = this.#broker.current;
    const replies = session && await replyQueueOf(session).catch(() => undefined);
    if (!replies) throw cut("the connection to the broker was lost");
    return new StreamReader(replies, reply);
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
    streams: boolean,
  ): Promise<Content> {
    const { target, delay, properties: { replyTo, correlationId } } = request;
    if (delay > 0 || replyTo !== undefined || correlationId !== undefined) {
      const text = "A call cannot set delay, replyTo or correlationId. Those are for events";
      return Promise.reject(new CallError("bad_input", text));
    }
    const end = performance.now() + limits.timeout;
    const late = `No reply came from the ${describeTarget(target)}`;
    return this.#within(limits, late, async (session, signal) => {
      const replies = await replyQueueOf(session);
      for (let first = true;; first = false) {
        signal.throwIfAborted();
        const deadline = this.#skew.deadline(target, end - performance.now());
        const correlationId = crypto.randomUUID();
        const marked = withAddedHeaders(request, {
          ...extraHeaders,
          [HEADER.deadline]: deadline,
          [HEADER.stream]: streams ? correlationId : undefined,
        });
        Object.assign(marked.properties, { correlationId, replyTo: replies.queue });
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
    const unsubscribe = signal && onAbort(signal, () => over.abort(signal.reason));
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
      unsubscribe?.();
      over.abort(null);
    }
  }
}

function ask({ waiting }: ReplyQueue, call: OpenCall, route: Route): Promise<Content> {
  const { correlationId } = call.request.properties;
  return new Promise((resolve, reject) => {
    waiting.set(correlationId, { receive: resolve, fail: reject });
    onAbort(call.signal, () => waiting.delete(correlationId));
    route(call).then((reply) => reply && resolve(reply), reject);
  });
}

function errorCodeOf({ properties }: Content): string | undefined {
  const code = scalarIn(splitTable(properties.headers), HEADER.error);
  return typeof code === "string" ? code : undefined;
}

function throwIfProblem(problem: PublishProblem | undefined): void {
  if (problem) throw new CallError(CODES[problem.kind], problem.message);
}
