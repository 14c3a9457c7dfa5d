// Deleting an exchange deletes its bindings. RabbitMQ tells no consumer, and AMQP cannot list
// bindings, so hosts bind again every few seconds regardless. To detect a deletion and log it,
// hosts bind an auto-delete exchange, the "watch", to each exchange that they use: the two are
// deleted together.

import { utf8 } from "../../message/bytes.ts";
import type { Lender } from "../connection/channel_pool.ts";
import type { Session } from "../connection/session.ts";
import { exchangeNamed } from "./declare.ts";
import { exists } from "./inspect.ts";
import { watchExchange } from "./names.ts";

/** By exchange, whether it has a watch. That takes the permission to write to it. */
const watches = new WeakMap<Session, Map<string, Promise<boolean>>>();

/** Places a watch once in a session, and resolves with whether there is one. Never rejects. */
export function watch(session: Session, exchange: string): Promise<boolean> {
  const all = watches.get(session) ?? new Map<string, Promise<boolean>>();
  watches.set(session, all);
  if (!all.has(exchange)) all.set(exchange, placeWatch(session, exchange).catch(() => false));
  return all.get(exchange)!;
}

/** Whether `exchange` is missing, or has been deleted since it was watched and no host has seen that. */
export async function wasDeleted(
  session: Session,
  channels: Lender,
  exchange: string,
): Promise<boolean> {
  const watched = await watches.get(session)?.get(exchange);
  if (await exists(channels, { exchange: watched ? watchExchange(exchange) : exchange })) {
    return false;
  }
  watches.get(session)?.delete(exchange);
  return true;
}

async function placeWatch(session: Session, exchange: string): Promise<boolean> {
  const name = watchExchange(exchange);
  // The broker's own exchanges cannot be deleted.
  if (exchange.startsWith("amq.") || utf8(name).length > 255) return false;
  const traits = { type: "fanout", durable: false, auto_delete: true, internal: true };
  await session.declare((channel) => exchangeNamed(name)(channel, traits));
  try {
    await session.borrow((channel) => channel.bindExchange(exchange, name, ""));
    return true;
  } catch {
    await session.borrow((channel) => channel.deleteExchange(name, { ifUnused: true }));
    return false;
  }
}
