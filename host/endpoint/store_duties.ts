// Background work for a function that uses the store: consuming the marker queue that tells other
// hosts which store this host has (see broker/topology/store_marker.ts), following the schedule,
// and keeping a workflow's runs.

import { sleep } from "../async/sleep.ts";
import type { Session } from "../broker/connection/session.ts";
import { Subscription } from "../broker/consume/subscription.ts";
import { markerQueue } from "../broker/topology/names.ts";
import { declareMarker } from "../broker/topology/store_marker.ts";
import type { Version } from "../dispatch/version.ts";
import { keepRuns } from "./run_upkeep.ts";
import { followSchedule } from "./schedule.ts";

/** A store that takes longer to give its id is reported as down, in milliseconds. */
const STORE_TIMEOUT = 4000;

export class StoreDuties {
  #declared?: { queue: string; marker: Subscription };
  /** The queue of the current version, while that uses the store. */
  #wanted?: string;
  #schedule?: { what: string; stop: AbortController; followed: Promise<void> };
  #runs?: AbortController;
  readonly #isConsuming: () => boolean;

  constructor(isConsuming: () => boolean) {
    this.#isConsuming = isConsuming;
  }

  /**
   * Throws if the store is down, or if another host uses a different store for this function. Calls
   * `onReplaced` if this host's store is replaced later, since the check must then be made again.
   */
  async checkSameStore(session: Session, version: Version, onReplaced: () => void): Promise<void> {
    const { host, settings: { queue: { name: queue } }, log } = version;
    const { id, replaced } = await host.store.use((_, up) => up, AbortSignal.timeout(STORE_TIMEOUT))
      .catch(() => {
        throw new Error("it needs the store, which is down");
      });
    const prepare = (session: Session): Promise<void> =>
      declareMarker(session, markerQueue(queue), id);
    await prepare(session);
    if (replaced.aborted) throw new Error("its store has just been replaced");
    if (this.#declared?.queue === queue || this.#wanted !== queue) return;
    this.#declared?.marker.drain();
    const plan = { queue: markerQueue(queue), prefetch: 1, prepare, log };
    const declared = this.#declared = {
      queue,
      marker: new Subscription(host.broker, { ...plan, handle: (stray) => stray.ack() }),
    };
    replaced.addEventListener("abort", () => {
      if (this.#declared !== declared) return;
      this.#release();
      onReplaced();
    });
  }

  /** Call for each new version. */
  update(version: Version): void {
    const { usesStore, schedule, queue } = version.settings;
    this.#wanted = usesStore ? queue.name : undefined;
    if (!usesStore) this.#release();
    this.#keepRuns(version.settings.workflow && version);
    const what = JSON.stringify([schedule, queue.name]);
    if (what === this.#schedule?.what) return;
    this.#schedule?.stop.abort();
    this.#schedule = undefined;
    if (!schedule) return;
    const stop = new AbortController();
    const ready = async (): Promise<void> => {
      while (
        this.#declared?.queue !== queue.name || this.#declared.marker.state.kind !== "consuming"
      ) {
        await sleep(50, stop.signal);
        stop.signal.throwIfAborted();
      }
    };
    this.#schedule = { what, stop, followed: followSchedule(version, ready, stop.signal) };
  }

  async stopSchedule(): Promise<void> {
    this.#schedule?.stop.abort();
    await this.#schedule?.followed;
  }

  /** Call when no call is running any more. */
  async stop(): Promise<void> {
    this.#wanted = undefined;
    this.#keepRuns(undefined);
    await Promise.all([this.stopSchedule(), this.#release()]);
  }

  #keepRuns(version: Version | undefined): void {
    this.#runs?.abort();
    this.#runs = version && new AbortController();
    if (version) keepRuns(version, this.#isConsuming, this.#runs!.signal);
  }

  async #release(): Promise<void> {
    const declared = this.#declared;
    this.#declared = undefined;
    await declared?.marker.drain();
  }
}
