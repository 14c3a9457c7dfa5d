import type { Outcome } from "../../message/outcome.ts";
import { jobOf, type MessageContext } from "../context.ts";

/**
 * Has a worker run `orderBy` and `idempotency.key`, and sets `context.keys`. If it cannot, resolves
 * with the message's outcome.
 */
export async function findKeys(context: MessageContext): Promise<Outcome | undefined> {
  const outcome = await context.current().pool.run({ ...jobOf(context), method: "keys" });
  if (outcome.kind === "returned") {
    context.keys = outcome.keys;
    return undefined;
  }
  if (outcome.kind === "withdrawn" || outcome.failure.code !== "failed") return outcome;
  // A key depends on the message alone, so a throw would come again. A worker's death may not.
  return { ...outcome, failure: { ...outcome.failure, code: "bad_input", permanent: true } };
}
