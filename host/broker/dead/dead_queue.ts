// Reading, replaying and purging dead letters, for the `dead` command and the dashboard.

import { messageOf } from "../../api/errors.ts";
import type { Target } from "../../api/message.ts";
import { readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Received, routeOf } from "../../message/message.ts";
import type { Session } from "../connection/session.ts";
import { copyOf } from "../publish/copy.ts";
import { sendTo } from "../publish/send.ts";
import { BROADCAST_EXCHANGE, broadcastQueue, DUE_QUEUE } from "../topology/names.ts";
import { browse, purgeAll, type Reading } from "./browse.ts";
import { type DeadLetter, readLetter, type Stored } from "./stored_letter.ts";

export interface Filter {
  /** Each entry stands for one letter. To choose two letters that share an id, give it twice. */
  ids?: readonly string[];
  error?: string;
  /** Milliseconds since 1970. */
  since?: number;
  until?: number;
  test?(letter: DeadLetter): boolean;
}

/** The queue whose dead letters are meant. */
export interface Source {
  queue: string;
  broadcast: boolean;
}

export function choosesAll(filter: Filter): boolean {
  return Object.values(filter).every((value) => value === undefined);
}

/** In the queue's order. Nothing is deleted. */
export async function* listDead(
  session: Session,
  source: Source,
  filter: Filter,
  reading: Reading = {},
): AsyncGenerator<DeadLetter> {
  const selection = new Selection(filter);
  for await (const message of browse(session, source.queue, reading)) {
    const { letter } = readLetter(message, session);
    if (selection.takes(letter)) yield letter;
    if (selection.complete || reading.signal?.aborted) return;
  }
}

/** Resolves with how many were deleted. */
export function purgeDead(
  session: Session,
  source: Source,
  filter: Filter,
  reading: Reading = {},
): Promise<number> {
  if (choosesAll(filter)) return purgeAll(session, source.queue, reading);
  return removeChosen(session, source, filter, reading, () => Promise.resolve(true));
}

/**
 * Republishes each chosen letter with fresh attempts, and deletes it after the broker's confirm.
 * Resolves with the number replayed. `body`, in UTF-8 or plain bytes, replaces each letter's body.
 */
export async function replayDead(
  session: Session,
  source: Source,
  filter: Filter,
  { body, ...reading }: Reading & { body?: Uint8Array } = {},
): Promise<number> {
  let stuck: string | undefined;
  const count = await removeChosen(session, source, filter, reading, async (stored, stop) => {
    try {
      await replay(session, source, stored, body);
      return true;
    } catch (error) {
      stuck ??= `Cannot replay ${stored.letter.id}: ${messageOf(error)}`;
      // Only delayed messages have targets of their own. Other letters would all fail the same way.
      if (source.queue !== DUE_QUEUE) stop();
      return false;
    }
  });
  if (stuck) throw new Error(`${stuck}. Replayed ${count}; the rest stay`);
  return count;
}

/** Deletes each chosen letter for which `act` resolves with true, and counts those. */
async function removeChosen(
  session: Session,
  { queue }: Source,
  filter: Filter,
  reading: Reading,
  act: (stored: Stored, stop: () => void) => Promise<boolean>,
): Promise<number> {
  const selection = new Selection(filter);
  const stopped = new AbortController();
  const signal = AbortSignal.any([stopped.signal, reading.signal ?? stopped.signal]);
  let count = 0;
  const remove = async (message: Received): Promise<boolean> => {
    const stored = readLetter(message, session);
    const chosen = selection.takes(stored.letter);
    if (selection.complete) stopped.abort();
    if (!chosen || !await act(stored, () => stopped.abort())) return false;
    count++;
    return true;
  };
  for await (const _ of browse(session, queue, { ...reading, signal, remove }));
  return count;
}

/** A filter as it is applied to one letter after another. */
class Selection {
  readonly #filter: Filter;
  /** How many letters of each id are still to be found. */
  readonly #missing?: Map<string, number>;

  constructor(filter: Filter) {
    this.#filter = filter;
    if (!filter.ids) return;
    this.#missing = new Map();
    for (const id of filter.ids) this.#missing.set(id, (this.#missing.get(id) ?? 0) + 1);
  }

  get complete(): boolean {
    return this.#missing?.size === 0;
  }

  takes(letter: DeadLetter): boolean {
    const missing = this.#missing ? this.#missing.get(letter.id) : Infinity;
    if (!missing || !this.#matches(letter)) return false;
    if (missing === 1) this.#missing?.delete(letter.id);
    else this.#missing?.set(letter.id, missing - 1);
    return true;
  }

  #matches(letter: DeadLetter): boolean {
    const { error, since, until, test } = this.#filter;
    const at = Date.parse(letter.failedAt ?? "");
    return (since === undefined || at >= since) && (until === undefined || at <= until) &&
      (error === undefined || letter.error?.toLowerCase() === error.toLowerCase()) &&
      (test?.(letter) ?? true);
  }
}

async function replay(
  session: Session,
  source: Source,
  { letter, original }: Stored,
  body: Uint8Array | undefined,
): Promise<void> {
  const message = body ? withBody(original.message, body) : original.message;
  let problem;
  if (letter.queue === "") {
    // A delayed message that never reached its target.
    const { properties } = message;
    const content = { body: message.body, properties: { ...properties, userId: undefined } };
    problem = await sendTo(session, routeOf(message), content);
  } else {
    const queue = source.queue === DUE_QUEUE ? letter.queue ?? DUE_QUEUE : source.queue;
    // Its caller's deadline has long passed, and would keep it from running.
    const fields = original.fields.filter(({ name }) => name !== HEADER.deadline);
    const copy = copyOf({ message, fields }, queue, {}, session);
    // A broadcast goes back to the host that it failed on. If that has gone, it goes to all.
    const everyHost = { exchange: BROADCAST_EXCHANGE, routingKey: queue };
    const targets: Target[] = source.broadcast
      ? [broadcastQueue(queue, letter.host ?? ""), everyHost]
      : [queue];
    for (const target of targets) {
      problem = await sendTo(session, target, copy, true);
      if (problem?.kind !== "missing") break;
    }
  }
  if (problem) throw new Error(problem.message);
}

function withBody(message: Received, body: Uint8Array): Received {
  const contentType = readable(message.properties.contentType)?.replace(/;\s*charset=[^;]*/i, "");
  const properties = { ...message.properties, contentType, contentEncoding: undefined };
  return { ...message, properties, body };
}
