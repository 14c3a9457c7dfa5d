import type { KeyOf } from "../api/config.ts";
import { kindOf, messageOf, Refusal } from "../api/errors.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { ResultOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { exact } from "../message/bytes.ts";
import type { CallContext } from "./context.ts";
import { inputOf } from "./invoke.ts";
import { andThen, type MaybePromise } from "./maybe_promise.ts";

const MAX_KEY = 4096;

/** Runs `orderBy` and `idempotency.key`. */
export function findKeys(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<ResultOf<"keys">> {
  const { orderBy, idempotency } = module.config ?? {};
  return andThen(inputOf(module, task, context, limits), (input) => {
    const compute = (setting: string, keyOf: KeyOf | undefined): MaybePromise<string | undefined> =>
      keyOf && andThen(keyOf(input, context.toCtx()), (key) => requireKey(setting, key));
    return andThen(
      compute("orderBy", orderBy),
      (order) =>
        andThen(
          compute("idempotency.key", Object(idempotency).key),
          (idempotency) => ({ keys: { order, idempotency } }),
        ),
    );
  });
}

/**
 * What identifies a message to `feature`: the result of `keyOf`, which `setting` names, or else the
 * messageId. `input` is asked for only if it is needed.
 */
export async function keyOfMessage(
  feature: string,
  setting: string,
  keyOf: KeyOf | undefined,
  input: () => unknown,
  { message }: Task,
  context: CallContext,
): Promise<string> {
  if (!keyOf) {
    const id = exact(message.properties.messageId ?? "");
    if (id.length > 0) return typeof id === "string" ? id : id.toHex();
    const text = `The function has ${feature}, so the message needs a messageId to be known by`;
    throw new Refusal("bad_input", text);
  }
  const value = await input();
  try {
    return requireKey(setting, await keyOf(value, context.toCtx()));
  } catch (thrown) {
    // A key depends only on the message, so a key function that threw would throw again.
    if (thrown instanceof Refusal || kindOf(Object(thrown)) === "PermanentError") throw thrown;
    // Only the log gets the text of an unexpected error.
    context.log.warn(`config.${setting} failed: ${messageOf(thrown)}`);
    throw new Refusal("bad_input", `config.${setting} gives no key for this input`);
  }
}

function requireKey(setting: string, key: unknown): string {
  // Beyond 2^53, two different ids can be the same number.
  const usable = typeof key === "string" || typeof key === "bigint" || Number.isSafeInteger(key);
  const text = usable ? String(key) : "";
  if (text.length > 0 && text.length <= MAX_KEY) return text;
  const found = usable
    ? `${text.length} characters`
    : key === undefined || key === null
    ? key
    : `a ${typeof key}`;
  throw new Refusal(
    "bad_input",
    `config.${setting} must give a string of 1 to ${MAX_KEY} characters; got ${found}`,
  );
}
