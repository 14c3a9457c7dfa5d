import { z } from "zod";
import { readable } from "../../contract/bytes.ts";
import type { Outcome } from "../../contract/outcome.ts";
import { type Case, jobOf, refusalOf } from "../case.ts";

const keysSchema = z.object({ order: z.string().optional(), idempotency: z.string().optional() });

export type Keys = { kind: "keys" } & z.output<typeof keysSchema>;

/** Has a worker run `orderBy` and `idempotency.key`. A message that has no keys has an outcome. */
export async function keysOf(it: Case): Promise<Keys | Exclude<Outcome, { kind: "returned" }>> {
  const outcome = refusalOf(it) ?? await it.current().pool.run({ ...jobOf(it), purpose: "keys" });
  if (outcome.kind === "returned") {
    return { kind: "keys", ...keysSchema.parse(JSON.parse(readable(outcome.reply.body))) };
  }
  if (outcome.kind === "withdrawn" || outcome.failure.code !== "failed") return outcome;
  // A key depends on the message alone, so a throw would come again. A worker's death may not.
  return { ...outcome, failure: { ...outcome.failure, code: "bad_input", permanent: true } };
}
