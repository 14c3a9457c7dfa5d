// The bindings that hosts have made, since AMQP cannot list them. Losing a part of this record only
// leaves a binding in place, and a part that comes back only has one removed a second time.

import { deflateSync, inflateSync } from "node:zlib";
import { z } from "zod";
import type { Binding } from "../../config/settings.ts";
import { nameSchema, shortId } from "../protocol.ts";
import { MAX_HOSTS } from "../questions.ts";

const MAX_BYTES = 8 * 2 ** 20;
export const MAX_QUEUES = 10_000;
export const MAX_BINDINGS = 1000;

/** In milliseconds: how long a queue that has no bindings is remembered. */
const REMEMBERED = 864e5;

const bindingSchema = z.object({
  exchange: z.object({ name: nameSchema }),
  routingKey: nameSchema,
  arguments: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
});

const entrySchema = z.object({
  /** As `config` names it. */
  queue: nameSchema,
  /** The function that had it last, and a hash of that host's login and project folder. */
  name: nameSchema,
  project: z.string().max(64),
  /** When a host first and last had it, in milliseconds since 1970. */
  since: z.number(),
  seen: z.number(),
  bindings: z.array(bindingSchema).max(MAX_BINDINGS),
});

const recordSchema = z.object({
  /** The hosts that have written here, and have not stopped in good order. */
  hosts: z.array(nameSchema).max(MAX_HOSTS),
  entries: z.array(entrySchema).max(MAX_QUEUES),
});

export type Entry = z.output<typeof entrySchema>;
export type BindingRecord = z.output<typeof recordSchema>;

export function bindingId(
  queue: string,
  { exchange, routingKey, arguments: match }: Binding,
): string {
  const headers = Object.entries(match ?? {}).sort();
  return shortId(JSON.stringify([queue, exchange.name, routingKey, headers]));
}

/** One entry for each queue, the latest first, without the bindings whose ids are `removed`. */
export function mergeEntries(entries: readonly Entry[], removed?: ReadonlySet<string>): Entry[] {
  const latestFirst = entries.toSorted((a, b) => b.seen - a.seen);
  return [...Map.groupBy(latestFirst, ({ queue }) => queue)].map(([queue, all]) => {
    const bindings = new Map(
      all.flatMap((it) => it.bindings).map((it) => [bindingId(queue, it), it]),
    );
    return {
      ...all[0],
      since: Math.min(...all.map(({ since }) => since)),
      bindings: [...bindings].flatMap(([id, it]) => removed?.has(id) ? [] : it).slice(
        0,
        MAX_BINDINGS,
      ),
    };
  }).filter(({ bindings, seen }) => bindings.length > 0 || Date.now() - seen < REMEMBERED)
    .slice(0, MAX_QUEUES);
}

export function encodeRecord({ hosts, entries }: BindingRecord): Uint8Array {
  return deflateSync(JSON.stringify({ hosts: hosts.slice(-MAX_HOSTS), entries }));
}

/** Undefined for anything else that someone has put in the queue. */
export function decodeRecord(bytes: Uint8Array): BindingRecord | undefined {
  try {
    const text = inflateSync(bytes, { maxOutputLength: MAX_BYTES }).toString();
    return recordSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
