// A host checks a request's deadline against its own clock. Each error reply carries the host's
// time, from which a caller whose clock is behind learns how much to add to its deadlines.

import type { Target } from "../../api/message.ts";
import { HEADER } from "../../message/header_names.ts";
import { type Content, describeTarget } from "../../message/message.ts";
import { scalarIn, splitTable } from "../../message/table.ts";

/** The known offsets are dropped this often, since clocks get corrected and targets come and go. */
const MEMORY = 10 * 60_000;

export class Skew {
  readonly #leads = new Map<string, number>();
  #since = performance.now();

  /** The time `milliseconds` from now, by the clock of the target's host as far as it is known. */
  deadline(target: Target, milliseconds: number): number {
    if (performance.now() - this.#since > MEMORY) {
      this.#leads.clear();
      this.#since = performance.now();
    }
    const lead = this.#leads.size > 0 && this.#leads.get(describeTarget(target)) || 0;
    return Math.ceil(Date.now() + lead + milliseconds);
  }

  /** Learns from a reply. True if it says that the request did not run, as `deadline` had passed. */
  learn(target: Target, deadline: number, reply: Content): boolean {
    const fields = splitTable(reply.properties.headers);
    const code = scalarIn(fields, HEADER.error);
    if (code === undefined) return false;
    const then = Date.parse(String(scalarIn(fields, HEADER.failedAt)));
    const name = describeTarget(target);
    // The reply took time to come, so this is never more than the true lead.
    const lead = then - Date.now();
    if (lead > (this.#leads.get(name) ?? 0)) this.#leads.set(name, lead);
    return code === "expired" && then >= deadline && !scalarIn(fields, HEADER.errorSource);
  }
}
