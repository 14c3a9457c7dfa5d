// Which recorded bindings a host's functions have given up, and which of another host's it needs.

import { z } from "zod";
import type { Binding, Settings } from "../../config/settings.ts";
import { isConsuming } from "../../endpoint/state.ts";
import type { Deployment } from "../../registry/deployment.ts";
import { nameSchema } from "../protocol.ts";
import { bindingId, type Entry, MAX_BINDINGS, MAX_QUEUES } from "./record.ts";

/** The question whether a host still needs some bindings. */
export const CLAIMS = "bindings";

/**
 * A function's new queue replaces its old one if that fell out of use within this many milliseconds.
 * Two that were in use side by side for longer belong to two copies of the project.
 */
const DEPLOY = 3_600_000;

const idsSchema = z.array(z.string().max(64)).max(MAX_BINDINGS);

/** For each queue: the functions that it may belong to, and the ids of the bindings in question. */
export const inquirySchema = z.array(
  z.object({ queue: nameSchema, names: z.array(nameSchema).max(2), ids: idsSchema }),
).max(MAX_QUEUES);

/** In the same order: the ids that the host needs, and whether it consumes the queue. */
export const claimsSchema = z.array(z.object({ needed: idsSchema, consumes: z.boolean() }))
  .max(MAX_QUEUES);

export type Inquiry = z.output<typeof inquirySchema>;
export type Claims = z.output<typeof claimsSchema>;

/** The bindings of one queue that a function of this host no longer names, by their ids. */
export interface Stale {
  entry: Entry;
  successor: string;
  bindings: Map<string, Binding>;
}

/** Those of a broadcast are on each host's own queue, and so are no one else's concern. */
export function sharedBindingsOf({ broadcast, bindings }: Settings): Binding[] {
  return broadcast ? [] : bindings;
}

export function dropsBindings(before: Settings, after: Settings): boolean {
  return !new Set(idsOf(before)).isSubsetOf(new Set(idsOf(after)));
}

/**
 * Only a function that has taken a queue's place gives its bindings up. A queue whose function is
 * missing here may be that of another project, whose hosts are down. `edited` has the queues that
 * this host has seen a function leave, with that function's name.
 */
export function staleIn(
  entries: readonly Entry[],
  functions: readonly Settings[],
  project: string,
  edited: ReadonlyMap<string, string>,
): Stale[] {
  const byQueue = new Map(functions.map((settings) => [settings.queue.name, settings]));
  const byName = new Map(functions.map((settings) => [settings.name, settings]));
  const since = new Map(entries.map(({ queue, since }) => [queue, since]));
  const movedFrom = (entry: Entry): Settings | undefined => {
    if (edited.has(entry.queue)) return byName.get(edited.get(entry.queue)!);
    const namesake = entry.project === project ? byName.get(entry.name) : undefined;
    if (!namesake || !(entry.seen < since.get(namesake.queue.name)! + DEPLOY)) return undefined;
    // Unrelated projects can have the same login and folder, as two images do.
    const own = new Set(namesake.bindings.map((binding) => bindingId(entry.queue, binding)));
    return entry.bindings.some((it) => own.has(bindingId(entry.queue, it))) ? namesake : undefined;
  };
  return entries.flatMap((entry) => {
    const successor = byQueue.get(entry.queue) ?? movedFrom(entry);
    if (!successor) return [];
    const bindings = new Map(entry.bindings.map((it) => [bindingId(entry.queue, it), it]));
    for (const id of idsOf(successor)) bindings.delete(id);
    return bindings.size > 0 ? { entry, successor: successor.name, bindings } : [];
  });
}

export function inquiryAbout(stale: readonly Stale[]): Inquiry {
  return stale.map(({ entry: { queue, name }, successor, bindings }) => (
    { queue, names: [...new Set([name, successor])], ids: [...bindings.keys()] }
  ));
}

export function claimsOf(inquiry: Inquiry, deployments: ReadonlyMap<string, Deployment>): Claims {
  const all = [...deployments.values()];
  const endpoints = all.flatMap(({ serving }) => serving?.endpoint ?? []);
  // While a function is being swapped, it needs those of both versions.
  const versions = [
    ...endpoints.map(({ version }) => version.settings),
    ...all.flatMap(({ settings }) => settings ?? []),
  ];
  const named = new Set(versions.flatMap(idsOf));
  const consumed = new Set(
    endpoints.filter(({ state }) => isConsuming(state))
      .map(({ version }) => version.topology.queue.name),
  );
  return inquiry.map(({ queue, names, ids }) => {
    // Of a file that has not loaded, no one knows what its `config` will name.
    const unknown = names.some((name) => deployments.has(name) && !deployments.get(name)!.serving);
    return { needed: ids.filter((id) => unknown || named.has(id)), consumes: consumed.has(queue) };
  });
}

function idsOf(settings: Settings): string[] {
  return sharedBindingsOf(settings).map((binding) => bindingId(settings.queue.name, binding));
}
