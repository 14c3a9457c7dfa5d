// Recent calls, as hosts report them to each other.

import type { CallIds, RecentCall } from "../../../dispatch/recent_calls.ts";
import { errorViewOf } from "../excerpt.ts";

export interface CallReport extends Omit<RecentCall, "ids">, CallIds {
  function: string;
}

export interface Call extends CallReport {
  host: string;
}

export function reportCall(name: string, call: RecentCall): CallReport {
  const { failure } = call;
  return {
    ...call,
    function: name,
    ...call.ids(),
    failure: failure && { ...failure, ...errorViewOf(failure) },
  };
}

export function newestFirst<Each extends CallReport>(calls: Each[]): Each[] {
  return calls.toSorted((a, b) => b.at - a.at);
}
