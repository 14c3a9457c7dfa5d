// Which of a function's handlers a message goes to, and the middleware around it.

import type { Context } from "../api/context.ts";
import { Refusal } from "../api/errors.ts";
import type { Task } from "../ipc/task.ts";
import { readable, truncate } from "../message/bytes.ts";
import { isRecord, scalarIn, splitTable } from "../message/table.ts";
import type { CallContext } from "./context.ts";
import type { FunctionModule, Handler } from "./exports.ts";

/** Where Spring names the class of a message. */
const SPRING_TYPE = "__TypeId__";

/** Throws a `Refusal` if the message's type has no handler. Call once the input is decoded. */
export function handlerFor(module: FunctionModule, task: Task, context: CallContext): Handler {
  const handlers = module.default;
  if (typeof handlers === "function") return handlers;
  const type = typeOf(task, context);
  const key = Object.hasOwn(handlers, type) ? type : "*";
  if (Object.hasOwn(handlers, key)) return handlers[key].bind(handlers);
  const shown = JSON.stringify(truncate(type, 255));
  throw new Refusal("bad_input", `The function has no handler for the type ${shown}`);
}

/** Runs `handler` inside the module's middleware, from the one at `index` inwards. */
export function throughMiddleware(
  module: FunctionModule,
  input: unknown,
  ctx: Context,
  handler: Handler,
  index: number = 0,
): unknown {
  if (index === module.middleware.length) return handler(input, ctx);
  let rest: Promise<unknown> | undefined;
  const next = (): Promise<unknown> => {
    const inner = (async () => await throughMiddleware(module, input, ctx, handler, index + 1))();
    const forget = (): void => void (rest === inner && (rest = undefined));
    inner.then(forget, forget);
    return rest = inner;
  };
  return (async () => {
    const result = await module.middleware[index](input, ctx, next);
    // Middleware that forgot to await `next` would have the message acked before it had run.
    return rest ? await rest.then((inner) => result ?? inner) : result;
  })();
}

function typeOf({ message }: Task, { envelope }: CallContext): string {
  const { pattern } = envelope ?? {};
  if (pattern !== undefined) return typeof pattern === "string" ? pattern : sortedJson(pattern);
  const { type, headers } = message.properties;
  return readable(type) || String(scalarIn(splitTable(headers), SPRING_TYPE) ?? "") ||
    readable(message.routingKey);
}

/** As NestJS spells a pattern that is an object. */
function sortedJson(pattern: unknown): string {
  const sorted = (value: object): object =>
    Object.fromEntries(Object.entries(value).sort(([a], [b]) => a < b ? -1 : 1));
  return JSON.stringify(pattern, (_, value) => isRecord(value) ? sorted(value) : value);
}
