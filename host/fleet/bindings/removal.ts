// Removes stale bindings once every host has said that it does not need them.

import { getLogger } from "@logtape/logtape";
import type { Broker } from "../../broker/connection/broker.ts";
import { replyText } from "../../broker/connection/connect.ts";
import type { Session } from "../../broker/connection/session.ts";
import { depthOf } from "../../broker/topology/inspect.ts";
import { bind, unbind } from "../../broker/topology/topology.ts";
import type { Answer } from "../questions.ts";
import { type Claims, type Inquiry, inquiryAbout, type Stale } from "./claims.ts";

const log = getLogger(["warren", "fleet"]);

/** Asks this host and every other that has not gone, of any project. */
export type AskClaims = (inquiry: Inquiry) => Promise<Answer<Claims>[]>;

export class Removal {
  readonly #broker: Broker;
  readonly #ask: AskClaims;
  /** The ids of the bindings whose removal has been logged as refused. */
  readonly #refused = new Set<string>();

  constructor(broker: Broker, ask: AskClaims) {
    this.#broker = broker;
    this.#ask = ask;
  }

  /** Resolves with the ids of the bindings that it has removed. */
  async run(session: Session, stale: readonly Stale[]): Promise<Set<string>> {
    const removed = new Set<string>();
    const answers = await this.#askAll(stale);
    if (!answers) return removed;
    for (const [index, one] of stale.entries()) {
      const claims = answers.map((claims) => claims[index]);
      // A queue that cannot be asked keeps its bindings. Those already removed must still be confirmed.
      for (const id of await unclaimedOf(session, one, claims).catch(() => [])) {
        if (await this.#unbind(session, one, id)) removed.add(id);
      }
    }
    if (removed.size > 0) await this.#confirm(stale, removed);
    return removed;
  }

  /** Each host's claims. Undefined if any host has not given them, as one that is starting. */
  async #askAll(stale: readonly Stale[]): Promise<Claims[] | undefined> {
    const answers = (await this.#ask(inquiryAbout(stale))).map(({ value }) => value ?? []);
    return answers.every(({ length }) => length === stale.length) ? answers : undefined;
  }

  async #unbind(session: Session, stale: Stale, id: string): Promise<boolean> {
    if (session.signal.aborted) return false;
    try {
      await unbind(session, stale.entry.queue, stale.bindings.get(id)!);
      return true;
    } catch (error) {
      // The broker may have removed it before the connection ended.
      if (session.signal.aborted) await this.#bindAgain(stale, id);
      if (session.signal.aborted || this.#refused.has(id)) return false;
      this.#refused.add(id);
      log.error("Cannot unbind {queue} from {exchange}: {cause}", {
        ...fieldsOf(stale, id),
        cause: replyText(error),
      });
      return false;
    }
  }

  /**
   * A host may have started, or begun to name a binding, since the first question. So each binding
   * is put back, and taken out of `removed`, unless all hosts say again that they do not need it.
   */
  async #confirm(stale: readonly Stale[], removed: Set<string>): Promise<void> {
    const answers = await this.#askAll(stale);
    const needed = new Set(answers?.flat().flatMap(({ needed }) => needed) ?? removed);
    for (const one of stale) {
      for (const id of one.bindings.keys()) {
        if (!removed.has(id)) continue;
        if (needed.has(id)) {
          removed.delete(id);
          await this.#bindAgain(one, id);
        } else {
          log.info('Unbound {queue} from "{key}" on {exchange}, which no host names any more', {
            event: "binding_removed",
            ...fieldsOf(one, id),
          });
        }
      }
    }
  }

  /** Outlasts a lost connection, since a host that needs the binding does not know that it has gone. */
  async #bindAgain(stale: Stale, id: string): Promise<void> {
    const bindings = [stale.bindings.get(id)!];
    try {
      await this.#broker.withSession((session) => bind(session, stale.entry.queue, bindings));
    } catch (error) {
      // Its queue or its exchange may have been deleted, which must not hold up the others.
      log.error("Cannot bind {queue} to {exchange} again: {cause}", {
        ...fieldsOf(stale, id),
        cause: replyText(error),
      });
    }
  }
}

function fieldsOf({ entry, successor, bindings }: Stale, id: string): Record<string, string> {
  const { exchange, routingKey } = bindings.get(id)!;
  return { function: successor, queue: entry.queue, exchange: exchange.name, key: routingKey };
}

/** `claims` has each host's answer about this queue. */
async function unclaimedOf(
  session: Session,
  { entry: { queue }, bindings }: Stale,
  claims: Claims,
): Promise<string[]> {
  const needed = new Set(claims.flatMap(({ needed }) => needed));
  const unclaimed = [...bindings.keys()].filter((id) => !needed.has(id));
  if (unclaimed.length === 0) return [];
  // A consumer that cannot be asked, such as a host of an earlier release, may need them all.
  const consumers = (await depthOf(session, queue))?.consumerCount ?? 0;
  return consumers > claims.filter(({ consumes }) => consumes).length ? [] : unclaimed;
}
