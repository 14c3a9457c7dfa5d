import { Refusal } from "../../api/errors.ts";

/** A body that cannot be decoded. Its message advises the `body` setting that would take it. */
export class UnreadableBody extends Refusal {
  readonly #problem: string;

  /** `problem` is one or more whole sentences. `advice` is the sentence that names the setting. */
  constructor(problem: string, advice: string) {
    super("bad_input", `${problem} ${advice}`);
    this.#problem = problem;
  }

  /** `error` without its advice, for a reader that cannot set `body`. Any other error is kept. */
  static withoutAdvice(error: unknown): unknown {
    if (!(error instanceof UnreadableBody)) return error;
    return Object.assign(new Refusal(error.code, error.#problem), { source: error.source });
  }
}
