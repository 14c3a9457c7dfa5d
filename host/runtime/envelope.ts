// A function with `config.envelope`. A worker loads this file, and the envelopes, only for one.

import type { Config } from "../api/config.ts";
import { Refusal } from "../api/errors.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { Task } from "../ipc/task.ts";
import { UnreadableBody } from "../message/body/unreadable.ts";
import { NO_BYTES } from "../message/bytes.ts";
import type { FollowUp, Sender } from "../message/envelopes/envelope.ts";
import { ENVELOPES, reportingOf } from "../message/envelopes/mod.ts";
import type { Content } from "../message/message.ts";
import type { Result } from "../message/result.ts";
import { splitTable } from "../message/table.ts";
import type { CallContext } from "./context.ts";
import { decodeMessage } from "./decode.ts";

type Arguments = [module: FunctionModule, task: Task, context: CallContext, limits: Limits];

/** Sets `context.envelope`, and gives the input. */
export function openEnvelope(...[module, { message }, context, limits]: Arguments): unknown {
  const { decode, open } = ENVELOPES[module.config!.envelope!];
  const body = bodyOf(message, limits, decode);
  context.envelope = open(body, message, senderOf(module, context, limits));
  return context.envelope.input;
}

export function hasId(config: Config, { properties }: Content): boolean {
  return !!reportingOf(config)?.termsOf(splitTable(properties.headers)).id;
}

/** What a message asks to have sent after a success, for a result that another message's call made. */
export function passOn(...args: Arguments): Result {
  const [, task, context] = args;
  openEnvelope(...args);
  context.passOn(task.reply!);
  return context.resultWith({ properties: {}, body: NO_BYTES });
}

/** What a message asks to have sent now that it has failed. The function's code does not run. */
export function followUp(...[module, { message, error }, context, limits]: Arguments): FollowUp {
  const { decode, reporting } = ENVELOPES[module.config!.envelope!];
  let follows: FollowUp;
  try {
    const body = bodyOf(message, limits, decode);
    follows = reporting!.afterFailure(error!, body, message, senderOf(module, context, limits));
  } catch (thrown) {
    if (!(thrown instanceof Refusal)) throw thrown;
    follows = { reports: [], publications: [], problem: thrown.message };
  }
  // A body that cannot be read is usually the failure itself, which has its own record.
  if (follows.problem && follows.problem !== error!.message) {
    context.log.warn(`Cannot send all that is to follow the failure: ${follows.problem}`);
  }
  return follows;
}

/** An envelope refuses `config.body`, so its errors must not advise that. */
function bodyOf(...args: Parameters<typeof decodeMessage>): unknown {
  try {
    return decodeMessage(...args);
  } catch (error) {
    throw UnreadableBody.withoutAdvice(error);
  }
}

function senderOf(
  { config = {}, default: handlers }: FunctionModule,
  { name }: CallContext,
  { maxBody }: Limits,
): Sender {
  const { queue, taskRoutes = {} } = config;
  return {
    maxBody,
    queueFor(type, currentType) {
      if (Object.hasOwn(taskRoutes, type)) return taskRoutes[type];
      const isOwn = typeof handlers === "function"
        ? type === currentType
        : Object.hasOwn(handlers, type);
      if (isOwn) return (typeof queue === "string" ? queue : queue?.name) ?? name;
      const matches = (key: string): boolean =>
        key.endsWith("*") && type.startsWith(key.slice(0, -1));
      const [longest] = Object.keys(taskRoutes).filter(matches).sort((a, b) => b.length - a.length);
      return longest && taskRoutes[longest];
    },
  };
}
