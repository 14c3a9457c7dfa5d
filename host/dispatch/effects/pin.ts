import type { MessageContext } from "../context.ts";
import { runAtEnd } from "../job.ts";

/**
 * Stops a committed message's inbox row from expiring. Its dead letter may be replayed long after,
 * and must then send what the row holds and not run the function again.
 */
export async function pinInboxRow(context: MessageContext): Promise<"withdrawn" | undefined> {
  // Not the latest version: after an edit of `queue`, that would look for the row under another key.
  const version = context.current();
  // An edit has taken the database away, and with it the inbox.
  if (!version.settings.transaction) return;
  const outcome = await runAtEnd(version, context, { method: "pin" });
  if (outcome.kind === "failed") throw new Error(outcome.failure.message);
  return outcome.kind === "withdrawn" ? "withdrawn" : undefined;
}
