// Removes stale bindings once every host has said that it does not need them.

import { getLogger } from "@logtape/logtape";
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
  readonly #ask: AskClaims;
  /** The ids of the bindings whose removal has been logged as refused. */
  readonly #refused = new Set<string>();

  constructor(ask: AskClaims) {
    this.#ask = ask;
  }

  /** Resolves with the ids of the bindings that it has removed. */
  async run(session: Session, stale: readonly Stale[]): Promise<Set<string>> {
    const removed = new Set<string>();
    const answers = (await this.#ask(inquiryAbout(stale))).map(({ value }) => value ?? []);
    if (answers.some(({ length }) => length !== stale.length)) return removed;
    for (const [index, one] of stale.entries()) {
      const claims = answers.map((claims) => claims[index]);
      for (const id of await unclaimedOf(session, one, claims)) {
        if (await this.#unbind(session, one, id)) removed.add(id);
      }
    }
    if (removed.size > 0) await this.#undoIfNeeded(session, stale, removed);
    return removed;
  }

  async #unbind(session: Session, stale: Stale, id: string): Promise<boolean> {
    const { entry: { queue }, successor, bindings } = stale;
    const binding = bindings.get(id)!;
    const { exchange: { name: exchange }, routingKey: key } = binding;
    const fields = { function: successor, queue, exchange, key };
    try {
      await unbind(session, queue, binding);
      log.info('Unbound {queue} from "{key}" on {exchange}, which no host names any more', {
        event: "binding_removed",
        ...fields,
      });
      return true;
    } catch (error) {
      if (session.signal.aborted || this.#refused.has(id)) return false;
      this.#refused.add(id);
      log.error("Cannot unbind {queue} from {exchange}: {cause}", {
        ...fields,
        cause: replyText(error),
      });
      return false;
    }
  }

  /** A host may have begun to name a binding between its answer and the removal. */
  async #undoIfNeeded(
    session: Session,
    stale: readonly Stale[],
    removed: Set<string>,
  ): Promise<void> {
    const answers = await this.#ask(inquiryAbout(stale));
    const needed = new Set(answers.flatMap(({ value = [] }) => value.flatMap((it) => it.needed)));
    for (const { entry: { queue }, bindings } of stale) {
      for (const [id, binding] of bindings) {
        if (needed.has(id) && removed.delete(id)) await bind(session, queue, [binding]);
      }
    }
  }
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
