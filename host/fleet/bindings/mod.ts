// Removes the bindings that Warren has made and that no running host names any more. Every host does
// so for its own functions. In any doubt a binding stays, and a later pass looks at it again.

import pLimit from "p-limit";
import { unlessAborted } from "../../async/abort.ts";
import { sleep } from "../../async/sleep.ts";
import type { Broker } from "../../broker/connection/broker.ts";
import type { Session } from "../../broker/connection/session.ts";
import { wasDeclared } from "../../broker/topology/topology.ts";
import type { Settings } from "../../config/settings.ts";
import type { Endpoint } from "../../endpoint/endpoint.ts";
import type { Deployment } from "../../registry/deployment.ts";
import type { Membership } from "../membership.ts";
import type { HostView } from "../presence.ts";
import { Absentees } from "./absentees.ts";
import {
  type Claims,
  claimsOf,
  dropsBindings,
  inquirySchema,
  sharedBindingsOf,
  staleIn,
} from "./claims.ts";
import { RecordKeeper } from "./keeper.ts";
import { type AskClaims, Removal } from "./removal.ts";

/** In milliseconds: how often a host looks whether a pass is due, and the longest wait for one. */
const POLL = 1000;
const LONGEST_WAIT = 2000;

/** The time between two passes for each host that there is, so that more hosts make no more passes. */
const INTERVAL = { idle: 10_000, pending: 3000 };

export interface CleanerContext {
  name: string;
  broker: Broker;
  /** The project's folder. */
  root: string;
  deployments: ReadonlyMap<string, Deployment>;
  membership: Pick<Membership, "queue" | "isReceiving">;
  /** The other hosts of every project in the vhost. */
  peers(): HostView[];
  ask: AskClaims;
}

export class BindingCleaner {
  readonly #context: CleanerContext;
  readonly #record: RecordKeeper;
  readonly #removal: Removal;
  readonly #absentees = new Absentees();
  readonly #inTurn = pLimit(1);
  readonly #stopped = new AbortController();
  /** The queues that an edit has taken a function away from, each with that function's name. */
  readonly #edited = new Map<string, string>();
  /** The versions that a pass has seen. */
  readonly #seen = new WeakSet<Settings>();
  /** When the next pass is due. Undefined until the host's functions have loaded. */
  #due?: number;

  constructor(context: CleanerContext) {
    this.#context = context;
    this.#record = new RecordKeeper(context.root);
    this.#removal = new Removal(context.broker, context.ask);
  }

  /** Call when the functions have loaded. Resolves when their bindings have been recorded. */
  async start(): Promise<void> {
    this.#due = performance.now();
    await this.#briefly((session) => this.#pass(session));
    this.#follow();
  }

  /** Takes this host out of the record, so that the next need not wait for it. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    if (this.#due === undefined) return;
    await this.#briefly((session) => this.#write(session), LONGEST_WAIT / 2);
  }

  /** Call when an edit has replaced the version that had these settings. Never rejects. */
  async replaced(before: Settings): Promise<void> {
    if (sharedBindingsOf(before).length === 0) return;
    const after = this.#context.deployments.get(before.name)?.serving?.endpoint.version.settings;
    if (after?.queue.name !== before.queue.name) this.#edited.set(before.queue.name, before.name);
    this.#record.remember(before);
    if (after && this.#due !== undefined && dropsBindings(before, after)) {
      await this.#briefly((session) => this.#pass(session));
    }
  }

  /** Call when a host has said goodbye. */
  hostLeft(name: string): void {
    const { latest } = this.#record;
    latest.hosts = latest.hosts.filter((host) => host !== name);
    this.#absentees.forget(name);
    // Hosts that all came at once would mostly find the record taken.
    this.#due &&= Math.min(
      this.#due,
      performance.now() + Math.random() * this.#interval("pending"),
    );
  }

  /** Call after a time in which this host could not hear the others. */
  rejoined(): void {
    this.#absentees.restartGrace();
  }

  /** This host's answer to an inquiry. */
  claims(inquiry: unknown): Claims {
    if (this.#due === undefined) throw new Error("Its functions are still loading");
    return claimsOf(inquirySchema.parse(inquiry), this.#context.deployments);
  }

  get #endpoints(): Endpoint[] {
    return [...this.#context.deployments.values()].flatMap(({ serving }) =>
      serving?.endpoint ?? []
    );
  }

  async #follow(): Promise<void> {
    const { signal } = this.#stopped;
    for (; !signal.aborted; await sleep(POLL, signal)) {
      // A host that receives nothing cannot tell whether the others are silent.
      if (!this.#context.membership.isReceiving) this.#absentees.restartGrace();
      this.#noteAbsentees();
      const changed = this.#endpoints.some(({ version }) => !this.#seen.has(version.settings));
      const isDue = changed || performance.now() >= this.#due!;
      if (isDue && this.#inTurn.activeCount === 0) this.#briefly((session) => this.#pass(session));
    }
  }

  /** Never rejects, and waits only so long, since `work` must hold up no start, edit or stop. */
  async #briefly(
    work: (session: Session) => Promise<void>,
    wait: number = LONGEST_WAIT,
  ): Promise<void> {
    const session = this.#context.broker.current;
    const sender = this.#context.membership.queue?.sender ?? session;
    if (!session || !sender || sender.blocked) return;
    const done = this.#inTurn(() => work(session));
    await unlessAborted(done, AbortSignal.any([sender.alarm, AbortSignal.timeout(wait)]))
      .catch(() => {});
  }

  async #pass(session: Session): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    this.#due = performance.now() + this.#interval("idle");
    for (const { version } of this.#endpoints) this.#seen.add(version.settings);
    await this.#write(session);
    // A function's old bindings stay until it has made its new ones, and can use them.
    const functions = this.#endpoints
      .filter(({ state, version }) => state.kind !== "failing" && wasDeclared(version.topology))
      .map(({ version }) => version.settings);
    const { entries } = this.#record.latest;
    const stale = staleIn(entries, functions, this.#record.projectOf(session), this.#edited);
    if (stale.length === 0) return;
    this.#due = performance.now() + this.#interval("pending");
    this.#noteAbsentees();
    // A host that cannot hear the others does not know whom to ask.
    if (!this.#context.membership.isReceiving || this.#absentees.anyAwaited()) return;
    const removed = await this.#removal.run(session, stale);
    if (removed.size > 0) await this.#write(session, removed);
    // Another project may take a queue over that this one has finished with.
    for (const { entry, bindings } of stale) {
      if (removed.isSupersetOf(bindings)) this.#edited.delete(entry.queue);
    }
  }

  #write(session: Session, removed?: ReadonlySet<string>): Promise<void> {
    const { name, membership } = this.#context;
    return this.#record.update(session, membership.queue?.sender, {
      functions: this.#endpoints.map(({ version }) => version.settings),
      hosts: (listed) => [
        ...listed.filter((host) => host !== name && !this.#absentees.isGivenUp(host)),
        ...this.#stopped.signal.aborted ? [] : [name],
      ],
      removed,
    });
  }

  #noteAbsentees(): void {
    const peers = this.#context.peers();
    const present = peers.flatMap(({ name, gone }) => gone ? [] : name);
    const known = new Set([...this.#record.latest.hosts, ...peers.map(({ name }) => name)]);
    this.#absentees.update(known, new Set([this.#context.name, ...present]));
  }

  #interval(kind: keyof typeof INTERVAL): number {
    return INTERVAL[kind] * (1 + this.#context.peers().filter(({ gone }) => !gone).length);
  }
}
