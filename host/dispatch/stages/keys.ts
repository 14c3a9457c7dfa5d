import type { Outcome } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import { jobOf } from "../job.ts";

/**
 * Runs `orderBy` and `idempotency.key` in a worker, and sets `context.keys`. Resolves with an
 * outcome only if that fails or is withdrawn.
 */
export async function findKeys(context: MessageContext): Promise<Outcome | undefined> {
  const outcome = await context.current().pool.run({ ...jobOf(context), method: "keys" });
  if (outcome.kind === "returned") {
    context.keys = outcome.keys;
    return undefined;
  }
  if (outcome.kind === "withdrawn" || outcome.failure.code !== "failed") return outcome;
  // A key depends only on the message, so a key function that threw would throw again: no retry.
  return { ...outcome, failure: { ...outcome.failure, code: "bad_input", permanent: true } };
}
