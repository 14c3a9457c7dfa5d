import type { Issue } from "./errors.ts";

/** A call or a send did not succeed. */
export class CallError extends Error {
  override name = "CallError";
  /** The code of the error reply, or one of the caller's own, such as "unavailable". */
  readonly code: string;
  /** The id under which the host logged the cause. Only an error reply has one. */
  readonly id?: string;
  /** Each way in which the input did not fit its schema. */
  readonly issues?: Issue[];
  /** The HTTP status that the function's `PermanentError` chose. */
  readonly status?: number;

  constructor(
    code: string,
    message: string,
    { id, issues, status }: Pick<CallError, "id" | "issues" | "status"> = {},
  ) {
    super(message);
    this.code = code;
    this.id = id;
    this.issues = issues;
    this.status = status;
  }
}
