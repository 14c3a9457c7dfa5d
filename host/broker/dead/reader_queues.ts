// The queues that the readers of a dead-letter queue make for themselves.

import { createHash } from "node:crypto";
import { utf8 } from "../../message/bytes.ts";

const MAX_NAME_BYTES = 255;

/** Held by the one reader whose turn it is. */
export function readerLockQueue(queue: string): string {
  return nameWith("warren.reader.", queue);
}

/** Keeps the letters that a full dead-letter queue has refused to take back. See rotation.ts. */
export function overflowQueue(queue: string): string {
  return nameWith("warren.overflow.", queue);
}

function nameWith(prefix: string, queue: string): string {
  const fits = utf8(prefix + queue).length <= MAX_NAME_BYTES;
  return prefix + (fits ? queue : createHash("sha256").update(queue).digest("hex"));
}
