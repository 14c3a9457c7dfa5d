// Some envelopes make a message an event that also reports, and let it say when and for how long it
// may run. This reads those terms.

import type { Original } from "../broker/publish/copy.ts";
import type { Settings } from "../config/settings.ts";
import type { Terms } from "../message/envelopes/envelope.ts";
import { reportingOf } from "../message/envelopes/mod.ts";
import type { Content } from "../message/message.ts";
import { joinTable, splitTable } from "../message/table.ts";
import { isSignal } from "../workflow/signal.ts";

/** Undefined for an ordinary request or event. A message for a workflow's run is in no envelope. */
export function termsOf(message: Content, settings: Settings): Terms | undefined {
  const reporting = reportingOf(settings);
  if (!reporting) return undefined;
  const fields = splitTable(message.properties.headers);
  return isSignal(message, fields, settings.queue.name) ? undefined : reporting.termsOf(fields);
}

/** Adds a message's terms, and makes their id its `messageId`, which keys and logs go by. */
export function withTerms(original: Original, settings: Settings): Original & { terms?: Terms } {
  const reporting = reportingOf(settings);
  if (!reporting) return original;
  let { message, fields } = original;
  // Whoever replays a dead letter wants it to run, however long ago it expired.
  if (original.replayed) {
    fields = fields.filter(({ name }) => name !== reporting.expiryHeader);
    message = { ...message, properties: { ...message.properties, headers: joinTable(fields) } };
  }
  const terms = termsOf(message, settings);
  if (terms?.id) {
    message = { ...message, properties: { ...message.properties, messageId: terms.id } };
  }
  return { ...original, message, fields, terms };
}
