// Named questions and their answers, between hosts or from a command.

import type { z } from "zod";
import { messageOf } from "../api/errors.ts";
import type { HostQueue } from "../broker/fleet/host_queue.ts";
import { encode, type MessageOf } from "./protocol.ts";

/** `input` is JSON from another host, and has not been checked. The result must be JSON too. */
export type Handler = (input: unknown) => unknown;

export type Answer<Value> =
  | { host: string; value: Value; error?: undefined }
  | { host: string; value?: undefined; error: string };

export interface Question<Value> {
  topic: string;
  input?: unknown;
  /** What an answer must look like. */
  schema: z.ZodType<Value>;
  /** In milliseconds. */
  timeout: number;
}

/** No more hosts than this are listed or listened to. */
export const MAX_HOSTS = 1000;

/** Further questions go unanswered while this many are being answered. */
const MAX_ANSWERING = 64;

/** The side that asks. */
export class Asker {
  readonly #pending = new Map<number, (answer: MessageOf<"answer">) => void>();
  #nextId = 0;

  /** Call with each answer that arrives. */
  receive(answer: MessageOf<"answer">): void {
    this.#pending.get(answer.id)?.(answer);
  }

  /** Asks the host that reads the queue `to`. Never rejects. */
  async askOne<Value>(
    queue: HostQueue,
    to: { host: string; queue: string },
    question: Question<Value>,
  ): Promise<Answer<Value>> {
    const [answer] = await this.#gather(queue, to.queue, question, () => true).catch(() => []);
    return { ...answer ?? { error: "It did not answer" }, host: to.host };
  }

  /** Asks every host in the vhost, and waits until the answers are `complete` or the time is up. */
  askAll<Value>(
    queue: HostQueue,
    question: Question<Value>,
    complete: (answers: Answer<Value>[]) => boolean,
  ): Promise<Answer<Value>[]> {
    return this.#gather(queue, undefined, question, complete);
  }

  async #gather<Value>(
    queue: HostQueue,
    to: string | undefined,
    { topic, input, schema, timeout }: Question<Value>,
    complete: (answers: Answer<Value>[]) => boolean,
  ): Promise<Answer<Value>[]> {
    // What is published during an alarm piles up in this process.
    if (queue.sender.blocked) return [];
    const id = this.#nextId++;
    const body = encode({ kind: "question", id, topic, input });
    const answers = new Map<string, Answer<Value>>();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, timeout);
    this.#pending.set(id, (answer) => {
      answers.set(answer.host, checked(answer, schema));
      if (answers.size >= MAX_HOSTS || complete([...answers.values()])) resolve();
    });
    queue.send(body, to).then((routed) => routed || resolve(), reject);
    try {
      await promise;
      return [...answers.values()];
    } finally {
      clearTimeout(timer);
      this.#pending.delete(id);
    }
  }
}

/** The side that answers. */
export class Responder {
  readonly handlers: Map<string, Handler> = new Map();
  readonly #host: string;
  #answering = 0;

  constructor(host: string) {
    this.#host = host;
  }

  /** Call with each question that arrives. Never rejects. */
  async receive(queue: HostQueue, question: MessageOf<"question">, from: string): Promise<void> {
    if (this.#answering >= MAX_ANSWERING) return;
    this.#answering++;
    await queue.send(await this.answer(question), from).catch(() => {});
    this.#answering--;
  }

  /** The answer as it is sent. Never rejects. */
  async answer({ id, topic, input }: Omit<MessageOf<"question">, "kind">): Promise<Uint8Array> {
    const head = { kind: "answer", id, host: this.#host } as const;
    try {
      const handler = this.handlers.get(topic);
      if (!handler) throw new Error(`Its version of Warren does not know the question "${topic}"`);
      return encode({ ...head, value: await handler(input) });
    } catch (error) {
      return encode({ ...head, error: messageOf(error).slice(0, 500) });
    }
  }
}

export function checked<Value>(
  { host, value, error }: MessageOf<"answer">,
  schema: z.ZodType<Value>,
): Answer<Value> {
  if (error !== undefined) return { host, error };
  const { success, data } = schema.safeParse(value);
  return success ? { host, value: data } : { host, error: "Its answer has an unknown form" };
}
