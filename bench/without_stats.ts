// Preloaded into one contender, to measure what a host's bookkeeping for metrics costs.

import { Stats } from "../host/dispatch/stats.ts";

Stats.prototype.succeeded = () => {};
