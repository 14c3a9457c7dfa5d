// One host's part in the shared record: it adds its own bindings, and learns everyone else's.

import { getLogger } from "@logtape/logtape";
import { replyText } from "../../broker/connection/connect.ts";
import type { Session } from "../../broker/connection/session.ts";
import { senderOf } from "../../broker/delay/delay.ts";
import type { Sender } from "../../broker/fleet/fleet_connection.ts";
import { rewriteRecord } from "../../broker/fleet/stored_record.ts";
import { exists } from "../../broker/topology/inspect.ts";
import { BINDINGS_QUEUE } from "../../broker/topology/names.ts";
import type { Settings } from "../../config/settings.ts";
import { shortId } from "../protocol.ts";
import { sharedBindingsOf } from "./claims.ts";
import {
  type BindingRecord,
  decodeRecord,
  encodeRecord,
  type Entry,
  mergeEntries,
} from "./record.ts";

const log = getLogger(["warren", "fleet"]);

export interface Update {
  /** What the host's functions state now. */
  functions: readonly Settings[];
  /** Takes the hosts that the record lists, and gives those that it is to list. */
  hosts(listed: string[]): string[];
  /** The ids of bindings that have been removed. */
  removed?: ReadonlySet<string>;
}

export class RecordKeeper {
  /** As of the last `update`. For a host that cannot use the queue, it has this host's part alone. */
  latest: BindingRecord = { hosts: [], entries: [] };
  readonly #root: string;
  readonly #existed = new WeakMap<Session, boolean>();
  /** Earlier versions of this host's functions, until the next `update`. */
  #replaced: Settings[] = [];
  /** What the broker has not taken yet. */
  #unwritten: Entry[] = [];
  #lastFailure?: string;

  /** `root` is the project's folder. */
  constructor(root: string) {
    this.#root = root;
  }

  projectOf(session: Session): string {
    return shortId(`${senderOf(session)} ${this.#root}`);
  }

  /** For a version that may have come and gone between two updates. */
  remember(replaced: Settings): void {
    this.#replaced.push(replaced);
  }

  /** Make one call at a time. Without a `sender`, the change is kept for a later call. */
  async update(
    session: Session,
    sender: Sender | undefined,
    { functions, hosts, removed }: Update,
  ): Promise<void> {
    const entries = [...functions, ...this.#replaced.splice(0)]
      .map((settings) => entryOf(settings, this.projectOf(session)));
    const own = this.#unwritten = mergeEntries([...entries, ...this.#unwritten], removed);
    if (!await this.#isNeeded(session, own)) return;
    this.latest = { ...this.latest, entries: own };
    if (!sender) return;
    try {
      await rewriteRecord(session, sender, BINDINGS_QUEUE, (bodies) => {
        const stored = bodies.flatMap((body) => decodeRecord(body) ?? []);
        this.latest = {
          hosts: hosts([...new Set(stored.flatMap(({ hosts }) => hosts))]),
          entries: mergeEntries([...own, ...stored.flatMap(({ entries }) => entries)], removed),
        };
        return encodeRecord(this.latest);
      });
      this.#unwritten = [];
    } catch (error) {
      if (!sender.signal.aborted) this.#report(session, replyText(error));
    }
  }

  /** A vhost in which no function has had a binding gets no queue for the record. */
  async #isNeeded(session: Session, own: readonly Entry[]): Promise<boolean> {
    if (this.latest.entries.length > 0 || own.some(({ bindings }) => bindings.length > 0)) {
      return true;
    }
    if (!this.#existed.has(session)) {
      this.#existed.set(session, await exists(session, BINDINGS_QUEUE));
    }
    return this.#existed.get(session)!;
  }

  #report(session: Session, cause: string): void {
    // A login that lacks the permissions has had its one warning, from membership.ts.
    if (session.signal.aborted || cause === this.#lastFailure || /ACCESS_REFUSED/.test(cause)) {
      return;
    }
    this.#lastFailure = cause;
    log.warn("Cannot record bindings in {queue}: {cause}. A restart may leave old ones in place", {
      queue: BINDINGS_QUEUE,
      cause,
    });
  }
}

function entryOf(settings: Settings, project: string): Entry {
  const bindings = sharedBindingsOf(settings)
    .map((binding) => ({ ...binding, exchange: { name: binding.exchange.name } }));
  const [{ name, queue }, now] = [settings, Date.now()];
  return { queue: queue.name, name, project, since: now, seen: now, bindings };
}
