import { isStatus, kindOf, Outage, Refusal } from "../api/errors.ts";
import { MAX_DELAY, parseDuration } from "../api/units.ts";
import { redact } from "../log/mask.ts";
import { truncate } from "../message/bytes.ts";
import type { Failure } from "../message/outcome.ts";
import { inspect } from "./log_value.ts";

const MAX_CODE = 128;
const MAX_MESSAGE = 4 * 1024;
const MAX_STACK = 16 * 1024;

const FROM_FUNCTION = { source: "function", issues: undefined } as const;

/** Stack frames under these URLs are Warren's, and are left out so that the user's stand together. */
const WARREN_URLS = [String, decodeURI].map((convert) =>
  convert(new URL("..", import.meta.url).href)
);

/** The failure for a value that a function threw, which can be anything at all. */
export function failureOf(thrown: unknown): Failure {
  try {
    return classify(thrown);
  } catch {
    const message = "The function threw a value that cannot be read";
    return { code: "failed", message, permanent: false, public: false };
  }
}

function classify(thrown: unknown): Failure {
  const { message, code, after, status } = Object(thrown);
  const name = kindOf(Object(thrown));
  let text = typeof message === "string" && message ? message : show(thrown);
  // execSync gives no reason when it may not start a program.
  const notStarted = thrown instanceof Error && thrown.stack?.includes("at checkExecSyncError");
  if (notStarted && status === undefined) text += ". It was not started";
  const stack = thrown instanceof Error ? stackOf(thrown) : "";
  const failure: Failure = {
    code: "failed",
    message: kept(text, MAX_MESSAGE),
    permanent: false,
    public: false,
    // A stack with no frame of the user's and no cause would only repeat the message.
    stack: /\n\s+at |\nCaused by/.test(stack) ? kept(stack, MAX_STACK) : undefined,
  };
  if (thrown instanceof Outage) return { ...failure, outage: thrown.kind };
  if (name === "PermanentError" || thrown instanceof Refusal) {
    const own = typeof code === "string" || typeof code === "number" ? String(code) : "";
    const { source, issues } = thrown instanceof Refusal ? thrown : FROM_FUNCTION;
    const final = { ...failure, source, issues, permanent: true, public: true };
    if (isStatus(status, 400)) final.status = status;
    return { ...final, code: truncate(own, MAX_CODE) || "failed" };
  }
  if (name === "RetryError" && after !== undefined) {
    const wait = parseDuration(typeof after === "number" ? Math.max(0, after) : after);
    if (wait !== undefined) failure.after = Math.min(wait, MAX_DELAY);
    else {
      const note = `(its "after" was ignored: ${show(after)} is not a duration)`;
      failure.message = kept(`${text} ${note}`, MAX_MESSAGE);
    }
  }
  return failure;
}

/** A failure's text goes on to replies and to a run's history, so its passwords are hidden here. */
function kept(text: string, limit: number): string {
  return truncate(redact(text), limit);
}

function show(value: unknown): string {
  return value instanceof Error ? value.name : inspect(value);
}

function stackOf(error: Error, depth: number = 0): string {
  const own = String(error.stack ?? error).split("\n")
    .filter((line) =>
      !/^\s+at /.test(line) ||
      !(WARREN_URLS.some((url) => line.includes(url)) || /[ (](ext|node):/.test(line))
    )
    .join("\n");
  const causes = error instanceof AggregateError ? error.errors.slice(0, 4) : [error.cause];
  const shown = causes.filter((cause) => cause !== undefined && depth < 4)
    .map((cause) => cause instanceof Error ? stackOf(cause, depth + 1) : show(cause));
  return [own, ...shown].join("\nCaused by: ");
}
