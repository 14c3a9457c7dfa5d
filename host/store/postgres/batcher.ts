// Gathers the operations that arrive while one batch runs into the next, so that they share its
// statements and its commit.

import { setImmediate } from "node:timers/promises";
import { sqlStateOf } from "./database.ts";

const MOST_OPERATIONS = 500;
const MOST_BYTES = 4 * 1024 * 1024;

/**
 * The errors that one operation can cause, all of which roll back: bad data, a constraint, a
 * deadlock, a limit, a locked row and a trigger's exception.
 */
const OWN_FAULT = /^(22|23|40P01|54|55P03|P0)/;

interface Waiting<Operation, Result> {
  operation: Operation;
  bytes: number;
  /** Operations with the same one go in different batches, in order. */
  exclusive?: string;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export class Batcher<Operation, Result> {
  readonly #run: (operations: Operation[]) => Promise<Result[]>;
  #queue: Waiting<Operation, Result>[] = [];
  #draining = false;

  /** `run` does all of its operations or none, and gives their results in order. */
  constructor(run: (operations: Operation[]) => Promise<Result[]>) {
    this.#run = run;
  }

  add(
    operation: Operation,
    { bytes = 0, exclusive }: { bytes?: number; exclusive?: string } = {},
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ operation, bytes, exclusive, resolve, reject });
      if (!this.#draining) this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    while (this.#queue.length > 0) {
      await setImmediate();
      const batch = this.#nextBatch();
      try {
        await this.#settle(batch);
      } catch (error) {
        // The server is in trouble, and those behind would only wait for a timeout each.
        for (const { reject } of [...batch, ...this.#queue.splice(0)]) reject(error);
      }
    }
    this.#draining = false;
  }

  #nextBatch(): Waiting<Operation, Result>[] {
    const batch: Waiting<Operation, Result>[] = [];
    const taken = new Set<string | undefined>();
    let bytes = 0;
    this.#queue = this.#queue.filter((waiting) => {
      if (batch.length >= MOST_OPERATIONS || bytes >= MOST_BYTES) return true;
      if (waiting.exclusive !== undefined && taken.has(waiting.exclusive)) return true;
      taken.add(waiting.exclusive);
      bytes += waiting.bytes;
      batch.push(waiting);
      return false;
    });
    return batch;
  }

  /** Halves a batch that fails, until the operation at fault is alone. */
  async #settle(batch: Waiting<Operation, Result>[]): Promise<void> {
    try {
      const results = await this.#run(batch.map(({ operation }) => operation));
      batch.forEach(({ resolve }, index) => resolve(results[index]));
    } catch (error) {
      if (!OWN_FAULT.test(sqlStateOf(error) ?? "")) throw error;
      if (batch.length === 1) return batch[0].reject(error);
      const half = batch.length >> 1;
      await this.#settle(batch.slice(0, half));
      await this.#settle(batch.slice(half));
    }
  }
}
