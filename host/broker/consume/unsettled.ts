import { InFlightMap } from "../../async/in_flight_map.ts";

/** Tracks a channel's delivery tags: "open" while being worked on, then "finished" until acked. */
export class Unsettled {
  /** In the order of arrival, which is the order of their tags. */
  readonly #open = new InFlightMap<number, undefined>();
  #finished: number[] = [];

  get size(): number {
    return this.#open.size;
  }

  has(tag: number): boolean {
    return this.#open.has(tag);
  }

  /** The broker's count of unacked deliveries: the open and the finished. */
  get unacked(): number {
    return this.#open.size + this.#finished.length;
  }

  add(tag: number): void {
    this.#open.set(tag, undefined);
  }

  /** For a delivery that is settled some other way. False if it was not open. */
  remove(tag: number): boolean {
    return this.#open.delete(tag);
  }

  finish(tag: number): void {
    if (this.#open.delete(tag)) this.#finished.push(tag);
  }

  /**
   * Acks all that has finished. One `multiple` covers what is older than the oldest open delivery.
   * The rest are acked one by one, so that a slow message holds back no others.
   */
  flush(ack: (tag: number, multiple: boolean) => void): void {
    const oldest = this.#open.first?.key ?? Infinity;
    let covered = 0;
    for (const tag of this.#finished) if (tag < oldest) covered = Math.max(covered, tag);
    // Ack the older first: if the connection ends between two acks, the redeliveries are still in
    // order.
    if (covered) ack(covered, true);
    for (const tag of this.#finished) if (tag > oldest) ack(tag, false);
    this.#finished = [];
  }
}
