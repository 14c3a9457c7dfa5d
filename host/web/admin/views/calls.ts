// Recent calls, as hosts report them to each other.

import type { RecentCall } from "../../../dispatch/stats.ts";
import { readable } from "../../../message/bytes.ts";
import { errorViewOf } from "../excerpt.ts";

export interface CallReport extends Omit<RecentCall, "messageId" | "correlationId"> {
  function: string;
  messageId?: string;
  correlationId?: string;
}

export interface Call extends CallReport {
  host: string;
}

export function reportCall(name: string, call: RecentCall): CallReport {
  const { failure } = call;
  return {
    ...call,
    function: name,
    messageId: readable(call.messageId),
    correlationId: readable(call.correlationId),
    failure: failure && { ...failure, ...errorViewOf(failure) },
  };
}

export function newestFirst<Each extends CallReport>(calls: Each[]): Each[] {
  return calls.toSorted((a, b) => b.at - a.at);
}
