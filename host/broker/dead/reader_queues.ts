// The queues that the readers of a dead-letter queue make for themselves.

import { nameWith } from "../topology/names.ts";

/** Held by the one reader whose turn it is. */
export function readerLockQueue(queue: string): string {
  return nameWith("warren.reader.", queue);
}

/** Keeps the letters that a full dead-letter queue has refused to take back. See rotation.ts. */
export function overflowQueue(queue: string): string {
  return nameWith("warren.overflow.", queue);
}
