// Follows one message: the recent calls that it caused on all hosts, as a tree.

import type { CallIds } from "../../../dispatch/recent_calls.ts";
import { type Call, type CallReport, reportCall } from "./calls.ts";
import { type Gathered, type Sources, withHosts } from "../sources.ts";

/** The most calls that one host reports, and that a tree holds. */
const MAX_CALLS = 200;

export interface Trace {
  /** Each call is followed by those that it caused, in the order in which they started. */
  calls: (Call & { depth: number })[];
  /** Whether there are more calls than these. */
  truncated: boolean;
  unanswered: Gathered<unknown>["unanswered"];
}

/** The earliest calls that have any of `ids`, and one more if there are too many. */
export function reportCalls({ host }: Sources, { ids }: { ids: string[] }): CallReport[] {
  const sought = new Set<string | undefined>(ids);
  const found = [...host.deployments.values()].flatMap(({ name, serving }) => {
    const { recent, recentFailures } = serving?.endpoint.stats ?? {};
    const calls = new Set([...recent?.newestFirst() ?? [], ...recentFailures?.newestFirst() ?? []]);
    return [...calls].filter((call) => idsOf(call.ids()).some((id) => sought.has(id)))
      .map((call) => ({ name, call }));
  });
  return found.sort((a, b) => startOf(a.call) - startOf(b.call)).slice(0, MAX_CALLS + 1)
    .map(({ name, call }) => reportCall(name, call));
}

/** `id` is a trace id, a `messageId` or a `correlationId`. */
export async function traceOf(
  id: string,
  findCalls: (ids: string[]) => Promise<Gathered<CallReport[]>>,
): Promise<Trace> {
  const first = await findCalls([id]);
  const matches = withHosts(first, (calls) => calls);
  // What a message caused has other ids, and shares only its trace.
  const traceIds = new Set(matches.slice(0, MAX_CALLS).flatMap(({ traceId }) => traceId ?? []));
  traceIds.delete(id);
  const second = traceIds.size > 0 ? await findCalls([...traceIds]) : first;
  const others = withHosts(second, (calls) => calls).filter((call) => !idsOf(call).includes(id));
  const calls = treeOf(matches, others);
  const unanswered = [...first.unanswered, ...second.unanswered];
  return {
    calls: calls.slice(0, MAX_CALLS),
    truncated: calls.length > MAX_CALLS ||
      second.answers.some(({ answer }) => answer.length > MAX_CALLS),
    unanswered: [...new Map(unanswered.map((each) => [each.host, each])).values()],
  };
}

/** All of `matches`, and those of `others` that descend from one. */
export function treeOf(matches: Call[], others: Call[]): Trace["calls"] {
  const byStart = (a: Call, b: Call): number => startOf(a) - startOf(b);
  const children = Map.groupBy([...matches, ...others].sort(byStart), (call) => call.parentId);
  const causedBy = ({ spanId }: Call): Call[] => spanId ? children.get(spanId) ?? [] : [];
  // A Set's loop also visits what is added during it.
  const descendants = new Set(matches.flatMap(causedBy));
  for (const call of descendants) causedBy(call).forEach((child) => descendants.add(child));

  const rows = new Map<Call, Trace["calls"][0]>();
  const visit = (call: Call, depth: number): void => {
    if (rows.has(call) || rows.size > MAX_CALLS) return;
    rows.set(call, { ...call, depth });
    for (const child of causedBy(call)) visit(child, depth + 1);
  };
  for (const root of matches.filter((call) => !descendants.has(call)).sort(byStart)) visit(root, 0);
  return [...rows.values()];
}

function idsOf({ traceId, messageId, correlationId }: CallIds): (string | undefined)[] {
  return [traceId, messageId, correlationId];
}

function startOf({ at, duration }: Pick<Call, "at" | "duration">): number {
  return at - duration;
}
