// Which of a function's handlers a message goes to, and the middleware around it.

import type { Context } from "../api/context.ts";
import { Refusal } from "../api/errors.ts";
import type { FunctionModule, Handler } from "../config/exports.ts";
import type { Task } from "../ipc/task.ts";
import { readable, truncate } from "../message/bytes.ts";
import { isRecord, scalarIn, splitTable } from "../message/table.ts";
import type { CallContext } from "./context.ts";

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
  let rest: Rest | undefined;
  const next = (): Promise<unknown> =>
    rest = new Rest(Promise.try(throughMiddleware, module, input, ctx, handler, index + 1));
  return (async () => {
    const result = await module.middleware[index](input, ctx, next);
    if (!rest || rest.taken) return result;
    // Middleware that forgot to await `next` would have the message acked before it had run, or
    // though it had failed.
    const inner = await rest;
    return result ?? inner;
  })();
}

/** What `next` returns. It is no native promise, since `await` would then leave no trace. */
class Rest implements Promise<unknown> {
  readonly [Symbol.toStringTag] = "Promise";
  readonly #promise: Promise<unknown>;
  #watched = false;
  #settled = false;

  constructor(promise: Promise<unknown>) {
    const settle = (): void => void (this.#settled = true);
    (this.#promise = promise).then(settle, settle);
  }

  /** Whether the middleware has seen how the rest ended. */
  get taken(): boolean {
    return this.#watched && this.#settled;
  }

  readonly then: Promise<unknown>["then"] = (...reactions) => {
    this.#watched = true;
    return this.#promise.then(...reactions);
  };

  readonly catch: Promise<unknown>["catch"] = (reaction) => this.then(undefined, reaction);

  readonly finally: Promise<unknown>["finally"] = (reaction) => this.then().finally(reaction);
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
