// Sends what a run's entries hold: the publications of its steps, and its invokes. An entry is in
// the store before it is sent, so a host that dies in between leaves it for the run's next pass.

import { messageOf } from "../api/errors.ts";
import { HEADER } from "../message/header_names.ts";
import type { Publication } from "../message/message.ts";
import type { Failure } from "../message/outcome.ts";
import { withAddedHeaders } from "../message/outgoing.ts";
import { errorReply } from "../message/repeat.ts";
import { type Entry, replyKey } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import type { RunKey } from "../store/journal.ts";
import { addReply } from "./receive.ts";
import type { Details } from "./run.ts";
import { correlationIdOf } from "./signal.ts";
import type { Workflow } from "./workflow.ts";

type Invoke = Entry & { kind: "began"; token: string };

/** How many invokes may wait for their confirms at once. */
const WINDOW = 256;

export class Outbox {
  readonly #workflow: Workflow;
  readonly #run: RunKey;
  readonly #entries: readonly Entry[];
  /** The positions that have yet to be confirmed, whether they were refused or are on their way. */
  readonly #owed = new Set<number>();
  #seen: number;
  #tries: number;
  #cause = "";
  #sending: Promise<void> = Promise.resolve();

  /** `entries` is the run's history, and grows. */
  constructor(workflow: Workflow, run: RunKey, entries: readonly Entry[], details: Details) {
    this.#workflow = workflow;
    this.#run = run;
    this.#entries = entries;
    this.#seen = details.sent;
    this.#tries = details.unsent?.tries ?? 0;
    if (!details.unsent) return;
    const history = new History(entries);
    // An invoke that has timed out, or whose run has failed, is no longer wanted.
    this.#start(details.unsent.positions.filter((position) => {
      const entry = entries[position - 1];
      return !isInvoke(entry) ||
        !(history.closing || history.operations.get(entry.operation)?.outcome);
    }));
  }

  get isEmpty(): boolean {
    return this.#owed.size === 0;
  }

  /** Starts to send what the entries that are new since the last call hold. */
  sendNew(): void {
    const positions: number[] = [];
    for (; this.#seen < this.#entries.length; this.#seen++) {
      if (this.#entries[this.#seen].publications.length > 0) positions.push(this.#seen + 1);
    }
    this.#start(positions);
  }

  resend(invokes: Entry[]): void {
    const wanted = new Set(invokes);
    this.#start(this.#entries.flatMap((entry, at) => wanted.has(entry) ? [at + 1] : []));
  }

  /** Resolves when all that was started has been confirmed or refused. */
  async flush(): Promise<void> {
    await this.#sending;
  }

  /** Notes in `details` what has been sent. `last`: the pass is over, so the rest was refused. */
  writeTo(details: Details, last: boolean): void {
    if (!last && !this.isEmpty) return;
    details.sent = this.#seen;
    details.unsent = this.isEmpty
      ? undefined
      : { positions: [...this.#owed], cause: this.#cause, tries: this.#tries + 1 };
  }

  #start(positions: number[]): void {
    if (positions.length === 0) return;
    for (const position of positions) this.#owed.add(position);
    this.#sending = this.#sending.then(async () => {
      const invokes: Promise<void>[] = [];
      for (const position of positions) {
        const sent = this.#send(position);
        // A step's publications are awaited, so that the next step's cannot overtake them.
        if (!isInvoke(this.#entries[position - 1])) await sent;
        else if (invokes.push(sent) === WINDOW) await Promise.all(invokes.splice(0));
      }
      await Promise.all(invokes);
    });
  }

  async #send(position: number): Promise<void> {
    const entry = this.#entries[position - 1];
    try {
      const failure = isInvoke(entry)
        ? await this.#invoke(entry)
        : await this.#workflow.publish(entry.publications);
      if (failure) this.#cause = failure.message;
      else this.#owed.delete(position);
    } catch (error) {
      this.#cause = messageOf(error);
    }
  }

  /** A refusal that would only be repeated becomes the invoke's reply, so that the code sees it. */
  async #invoke({ publications: [request], token, until }: Invoke): Promise<Failure | undefined> {
    const { settings: { queue }, runs } = this.#workflow;
    const correlationId = correlationIdOf(queue.name, this.#run.id, token);
    const addressed: Publication = withAddedHeaders(
      { ...request, properties: { ...request.properties, correlationId, replyTo: queue.name } },
      { [HEADER.accept]: "application/json", [HEADER.deadline]: until },
    );
    const failure = await this.#workflow.request(addressed);
    if (!failure?.permanent) return failure;
    const [key, reply] = [replyKey(token), errorReply(failure.code, failure.message)];
    await runs.update(this.#run, { keys: [key], change: (draft) => addReply(draft, key, reply) });
  }
}

export function isInvoke(entry: Entry): entry is Invoke {
  return entry.kind === "began" && entry.token !== undefined;
}
