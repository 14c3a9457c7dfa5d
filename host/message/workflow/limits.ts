// The limits of one workflow run. docs/workflows.md states them.

/** Steps, sleeps, waits and invokes together. */
export const MAX_OPERATIONS = 20_000;

/** Bytes in a step's result, an event or an invoke's reply. */
export const MAX_VALUE = 2 ** 20;

/** Bytes in all that a run has recorded, since each pass loads all of it. */
export const MAX_HISTORY = 32 * 2 ** 20;

/** Events that no `waitFor` has taken yet. */
export const MAX_KEPT_EVENTS = 1000;

/** Requests that wait for the end of one run. */
export const MAX_CALLERS = 1000;

/** Bytes in a run's id or a name. An id must fit in a `correlationId`, with a prefix. */
export const MAX_NAME = 200;

/** How many of the operations that a run waits for are named in its row. */
export const SHOWN_WAITS = 20;
