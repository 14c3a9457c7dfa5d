import type { MessageContext } from "../context.ts";
import { jobOf } from "../job.ts";

/**
 * Stops a committed message's inbox row from expiring. Its dead letter may be replayed long after,
 * and must then send what the row holds and not run the function again.
 */
export async function pinInboxRow(context: MessageContext): Promise<"withdrawn" | undefined> {
  const { pool, settings } = context.current();
  // An edit has taken the database away, and with it the inbox.
  if (!settings.transaction) return;
  const job = { ...jobOf(context), method: "pin", deadline: undefined, nested: true } as const;
  const outcome = await pool.run(job);
  if (outcome.kind === "failed") throw new Error(outcome.failure.message);
  return outcome.kind === "withdrawn" ? "withdrawn" : undefined;
}
