// The calling side of RPC, shared by `warren/client`, the commands, the gateway and `ctx.call`.

import { CallError } from "../../api/call_error.ts";
import { messageOf } from "../../api/errors.ts";
import type { Headers } from "../../api/message.ts";
import { Aborter, onAbort } from "../../async/abort.ts";
import { formatDuration } from "../../api/units.ts";
import { Timeouts } from "../../async/timeouts.ts";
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

/** A request that is ready to be sent. `signal` aborts if the caller times out or cancels. */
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

const CODES = {
  missing: "unroutable",
  refused: "unroutable",
  full: "unavailable",
  too_large: "too_large",
};

export class Caller {
  readonly #broker: Broker;
  readonly #skew = new Skew();
  readonly #timeouts = new Timeouts();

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
    return this.#call(request, limits, extraHeaders, route, false);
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
    const reply = await this.#call(request, limits, extraHeaders, route, true);
    if (kindOf(reply) !== "open") return streamOf(reply);
    const session = this.#broker.current;
    const replies = session && await replyQueueOf(session).catch(() => undefined);
    if (!replies) throw cut("the connection to the broker was lost");
    return new StreamReader(replies, reply);
  }

  /** Resolves once the broker has confirmed the message. */
  send(event: Publication, limits: CallLimits, extraHeaders: Headers = {}): Promise<void> {
    const late = (): string => "The broker did not confirm the message";
    return sendInSpan(
      event,
      "event",
      limits.trace,
      (traceHeaders) =>
        this.#within(limits, late, async (session, signal) => {
          if (event.delay > 0) throwIfProblem(await problemIfMissing(session, event.target));
          const marked = withAddedHeaders(event, traceHeaders, extraHeaders);
          throwIfProblem(await publish(session, marked, signal));
        }),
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
    const late = (): string => `No reply came from the ${describeTarget(target)}`;
    const send = (traceHeaders: Headers): Promise<Content> =>
      this.#within(limits, late, async (session, signal) => {
        const replies = await replyQueueOf(session);
        for (let first = true;; first = false) {
          signal.throwIfAborted();
          const deadline = this.#skew.deadline(target, end - performance.now());
          const correlationId = crypto.randomUUID();
          const marked = withAddedHeaders(request, traceHeaders, extraHeaders, {
            [HEADER.deadline]: deadline,
            [HEADER.stream]: streams ? correlationId : undefined,
          });
          marked.properties.correlationId = correlationId;
          marked.properties.replyTo = replies.replyTo;
          const reply = await ask(
            replies,
            correlationId,
            { request: marked, session, signal },
            route,
          );
          const expired = this.#skew.learn(target, deadline, reply);
          // The host called the request expired, but there is time left here, so the two clocks
          // differ.
          if (!(expired && first && performance.now() < end)) return reply;
        }
      });
    return sendInSpan(request, "call", limits.trace, send, errorCodeOf);
  }

  /** `work`'s signal aborts at the timeout, or with the signal of `limits`. */
  #within<Result>(
    { timeout, signal }: CallLimits,
    late: () => string,
    work: (session: Session, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    if (signal?.aborted) return Promise.reject(signal.reason);
    return new Promise((resolve, reject) => {
      const givenUp = new Aborter();
      let session: Session | undefined;
      const end = (): void => {
        cancelTimeout();
        unsubscribe?.();
      };
      const giveUp = (reason: unknown): void => {
        end();
        reject(reason);
        givenUp.abort(reason);
      };
      const unsubscribe = signal && onAbort(signal, () => giveUp(signal.reason));
      const cancelTimeout = this.#timeouts.after(
        timeout,
        () => giveUp(timedOut(session, late(), timeout)),
      );
      const fail = (error: unknown): void => {
        end();
        reject(asCallError(error));
      };
      const start = (opened: Session): void => {
        session = opened;
        // amqplib would buffer without limit for as long as the alarm lasts.
        if (opened.blocked) return fail(new Error(`it accepts no messages: ${opened.blocked}`));
        work(opened, givenUp.signal).then((result) => {
          end();
          resolve(result);
        }, fail);
      };
      const { current } = this.#broker;
      if (current) start(current);
      else this.#broker.session(givenUp.signal).then(start, fail);
    });
  }
}

function ask(
  { waiting }: ReplyQueue,
  correlationId: string,
  call: OpenCall,
  route: Route,
): Promise<Content> {
  return new Promise((resolve, reject) => {
    const receive = (reply: Content | undefined): void => {
      if (!reply) return;
      waiting.delete(correlationId);
      resolve(reply);
    };
    const fail = (error: unknown): void => {
      waiting.delete(correlationId);
      reject(error);
    };
    waiting.set(correlationId, { receive, fail });
    onAbort(call.signal, () => fail(call.signal.reason));
    route(call).then(receive, fail);
  });
}

function timedOut(session: Session | undefined, late: string, timeout: number): CallError {
  const [code, what] = session ? ["timeout", late] : ["unavailable", "The broker was not reached"];
  const why = session?.blocked ? `. The broker accepts no messages: ${session.blocked}` : "";
  return new CallError(code, `${what} within ${formatDuration(timeout)}${why}`);
}

function asCallError(error: unknown): CallError {
  if (error instanceof CallError) return error;
  return new CallError("unavailable", `The broker is not available: ${messageOf(error)}`);
}

function errorCodeOf({ properties }: Content): string | undefined {
  const code = scalarIn(splitTable(properties.headers), HEADER.error);
  return typeof code === "string" ? code : undefined;
}

function throwIfProblem(problem: PublishProblem | undefined): void {
  if (problem) throw new CallError(CODES[problem.kind], problem.message);
}
