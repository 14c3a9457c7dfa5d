// A run copies this folder and its scenario's functions into one project.

import { edition } from "./_edition.js";

// Tens of thousands of failures are meant, and their stacks would only swell the log.
Error.stackTraceLimit = 0;

/** What every function's config starts from. Every other live edit halves its `concurrency`. */
export const settings = (concurrency) => ({
  queue: { type: "quorum", arguments: { "x-delivery-limit": 3 } },
  concurrency: edition % 2 === 0 ? concurrency : concurrency / 2,
  // A killed worker or an unanswered call may cost a message an attempt.
  retry: { attempts: 1000, delay: 100, factor: 1 },
});

export const resultOf = (n) => ({ n, value: n * 7 + 1 });
