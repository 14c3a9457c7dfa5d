import type { Result } from "../../message/result.ts";
import { StoreError } from "../../store/store_session.ts";
import type { MessageContext } from "../context.ts";
import { fieldsFor, hostFailure } from "../report.ts";

/**
 * Saves a result under the idempotency key. A result with no publications marks the key as done.
 */
export async function save(context: MessageContext, result: Result): Promise<undefined> {
  try {
    await context.claim!.save(result);
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    // The function has succeeded, and failing the message now would only have it run again.
    context.version.log.error("A result was not saved, so a duplicate would run: {cause}", {
      event: "save_failed",
      ...fieldsFor(context, hostFailure(error)),
    });
  }
}
