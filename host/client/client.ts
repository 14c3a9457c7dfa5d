// From a client's arguments to messages, and from replies to values.

import { CallError } from "../api/call_error.ts";
import { messageOf, Refusal } from "../api/errors.ts";
import type { CallOptions, PublishOptions, Target } from "../api/message.ts";
import { requireDuration } from "../api/units.ts";
import { readStream } from "../async/read_stream.ts";
import type { Caller, CallLimits } from "../broker/rpc/caller.ts";
import { HEADER } from "../message/header_names.ts";
import type { Publication } from "../message/message.ts";
import { notificationHeaders } from "../message/notification.ts";
import { checkBodyMode, toPublication } from "../message/outgoing.ts";
import { resultOf } from "../message/read_reply.ts";
import type { Client, WaitOptions } from "./api.ts";

const WANTS_JSON = { [HEADER.accept]: "application/json" };

/** `defaultTimeout` is in milliseconds, and `maxBody` in bytes. */
export function clientOf(
  caller: Pick<Caller, "call" | "stream" | "send">,
  { defaultTimeout, maxBody }: { defaultTimeout: number; maxBody: number },
  close: () => Promise<void>,
): Client {
  const build = (
    target: Target,
    input: unknown,
    options: PublishOptions,
    body?: unknown,
  ): Publication =>
    asBadInput(() => {
      checkBodyMode(body);
      return toPublication(target, input, options, maxBody);
    });
  const requestOf = (
    target: Target,
    input: unknown,
    { timeout = defaultTimeout, signal, body, ...others }: CallOptions & WaitOptions,
  ): [Publication, CallLimits] => [
    build(target, input, { persistent: false, ...others }, body),
    { timeout: requireDuration("timeout", timeout), signal },
  ];
  const client: Client = {
    async call(target: Target, input?: unknown, options: CallOptions & WaitOptions = {}) {
      const reply = await caller.call(...requestOf(target, input, options), WANTS_JSON);
      return resultOf(reply, maxBody, options.body) as never;
    },
    stream: (target: Target, input?: unknown, options: CallOptions & WaitOptions = {}) =>
      readStream(
        () => caller.stream(...requestOf(target, input, options), WANTS_JSON),
        (value) => resultOf(value, maxBody, options.body) as never,
        options.signal,
      ),
    async send(target: Target, input?: unknown, options: PublishOptions & WaitOptions = {}) {
      const { timeout = defaultTimeout, signal, ...others } = options;
      const limits = { timeout: requireDuration("timeout", timeout), signal };
      // An idempotent function keeps its result for a later call with the same messageId.
      const headers = others.messageId === undefined ? undefined : WANTS_JSON;
      await caller.send(build(target, input, others), limits, headers);
    },
    async notify(workflow, id, event, value, options = {}) {
      const headers = asBadInput(() => notificationHeaders(id, event));
      await client.send(workflow, value, { ...options, headers });
    },
    close,
    [Symbol.asyncDispose]: close,
  };
  return client;
}

function asBadInput<Value>(build: () => Value): Value {
  try {
    return build();
  } catch (error) {
    const tooLarge = error instanceof Refusal && error.code === "too_large";
    throw new CallError(tooLarge ? "too_large" : "bad_input", messageOf(error));
  }
}
