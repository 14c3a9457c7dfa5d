/** Why a call did not produce a result. A `PermanentError` may name a code of its own. */
export type ErrorCode =
  | "bad_input"
  | "bad_output"
  | "too_large"
  | "failed"
  | "timeout"
  | "crashed"
  | "out_of_memory"
  | "unroutable"
  | "expired"
  | "consumer_timeout";

/** One way in which a value does not fit its schema. */
export interface Issue {
  /** The keys that lead to it, such as `["items", 0, "price"]`. */
  path: (string | number)[];
  message: string;
}

/** An error lists no more issues than this, and counts the rest. */
export const MAX_ISSUES = 100;

// A registered symbol, so that two copies of the package agree.
const KIND = Symbol.for("warren.error");

/** An error's `name`. A subclass of `PermanentError` or `RetryError` has its base class's. */
export function kindOf(thrown: object): unknown {
  return Reflect.get(thrown, KIND) ?? Reflect.get(thrown, "name");
}

/** Whether `value` is an HTTP status from `least` to 599. */
export function isStatus(value: unknown, least: 200 | 400): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= least && value <= 599;
}

/** Throw this when trying again cannot help. The caller sees its message and `code`. */
export class PermanentError extends Error {
  override name = "PermanentError";
  readonly code: string;
  /** The HTTP status, from 400 to 599. Without one, the gateway answers 422. */
  readonly status?: number;

  constructor(message: string, options: ErrorOptions & { code?: string; status?: number } = {}) {
    super(message, options);
    this.code = options.code ?? "failed";
    this.status = options.status;
    if (this.status === undefined || isStatus(this.status, 400)) return;
    throw new RangeError(`A PermanentError's status must be from 400 to 599; got ${this.status}`);
  }
}

/** Throw this to choose how long the next attempt waits: milliseconds, or text such as "30s". */
export class RetryError extends Error {
  override name = "RetryError";
  readonly after?: number | string;

  constructor(message: string, options: ErrorOptions & { after?: number | string } = {}) {
    super(message, options);
    this.after = options.after;
  }
}

Object.assign(PermanentError.prototype, { [KIND]: "PermanentError" });
Object.assign(RetryError.prototype, { [KIND]: "RetryError" });

/** Warren's rejection of an input or a result. It is permanent, and its text is safe to show. */
export class Refusal extends Error {
  override name = "Refusal";
  source?: "input";
  issues?: Issue[];

  constructor(readonly code: ErrorCode, message: string) {
    super(message);
  }
}

/** The database of a transaction has failed, which is no fault of the message. */
export class Outage extends Error {
  override name = "Outage";

  constructor(readonly kind: "down" | "cut", message: string) {
    super(message);
  }
}

/** The text of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** The text of a connection's error. A refusal by all of a name's addresses has only a code. */
export function causeOf(error: unknown): string {
  return messageOf(error) || String(Object(error).code);
}
