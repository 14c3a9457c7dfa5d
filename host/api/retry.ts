import type { Duration } from "./units.ts";

export type Retry = false | {
  /** Counts the first run. Default: 5. */
  attempts?: number;
  /** In place of `attempts`: keep trying for this long after the first failure. */
  for?: Duration;
  /** The wait before the second attempt. Default: "1s". */
  delay?: Duration;
  /** Each wait is this many times the last. Default: 5. */
  factor?: number;
  /** Default: "10m". */
  maxDelay?: Duration;
};
