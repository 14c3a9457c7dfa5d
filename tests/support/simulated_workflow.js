// The workflow rules and the worker's scheduler, on a real journal, with a clock that the test moves.

import { toSettings } from "../../host/config/to_settings.ts";
import { notificationHeaders } from "../../host/message/notification.ts";
import { toPublication } from "../../host/message/outgoing.ts";
import { History } from "../../host/message/workflow/history.ts";
import { CallContext } from "../../host/runtime/context.ts";
import { functionOf } from "../../host/config/exports.ts";
import { failureOf } from "../../host/runtime/failure.ts";
import { admit, pass } from "../../host/runtime/workflow/mod.ts";
import { SqliteStore } from "../../host/store/sqlite/store.ts";
import { handle } from "../../host/workflow/handle.ts";
import { Runs } from "../../host/workflow/runs.ts";

/** Throw this from `sync` to end a pass as the death of its host would. */
export const CUT = new Error("Cut");

const settings = toSettings("flow", { workflow: true });

/** One run of one workflow. `Date.now` is its clock until it is disposed of. */
export class Simulation {
  now = 1e12;
  /** The invokes that were sent, and the failures of messages and of passes. */
  requests = [];
  failures = [];
  /** Whether the queue that an invoke goes to has messages, and the settings of its function. */
  backlog = false;
  callee = toSettings("callee");
  /** Abort it to stop the host. The next message gets a new one. */
  stopping = new AbortController();
  /** Wraps each of a pass's requests to its host. */
  sync = (params, next) => next(params);
  #module;
  #queue = [];
  #store = new SqliteStore(":memory:");
  #runs = new Runs({ owner: "host", use: (work) => work(this.#store.journal, true) });
  #realNow = Date.now;

  constructor(handler, config) {
    Date.now = () => this.now;
    this.edit(handler, config);
    this.send({}, { messageId: "run" });
  }

  get journal() {
    return this.#store.journal;
  }

  edit(handler, config) {
    this.#module = functionOf({ config: { workflow: true, ...config }, default: handler });
  }

  /** Queues a message, to arrive `after` milliseconds from now. */
  send(value, options, after = 0) {
    this.#queue.push({ ...toPublication("flow", value, options, Infinity), due: this.now + after });
  }

  notify(event, value, after) {
    this.send(value, { headers: notificationHeaders("run", event) }, after);
  }

  control(action) {
    this.send("", { headers: { "warren-run": "run", "warren-control": action } });
  }

  reply({ properties: { correlationId } }, value, headers) {
    this.send(value, { correlationId, headers });
  }

  /** Handles the messages that are due within `duration`, and gives the run's history. */
  async advance(duration = 0) {
    const end = this.now + duration;
    while (this.#queue.sort((a, b) => a.due - b.due)[0]?.due <= end) await this.handleNext();
    this.now = end;
    return await this.history();
  }

  async history() {
    return new History(await this.#runs.entries({ scope: "s", id: "run" }));
  }

  async handleNext() {
    const message = { ...this.#queue.shift(), exchange: "", routingKey: "flow" };
    this.now = Math.max(this.now, message.due);
    this.stopping = new AbortController();
    const { publications = [], failure } = await handle(this.#workflowFor(message), message, false);
    if (failure) this.failures.push(failure);
    for (const wake of publications) this.#queue.push({ ...wake, due: this.now + wake.delay });
  }

  async [Symbol.asyncDispose]() {
    Date.now = this.#realNow;
    await this.#store.close();
  }

  #workflowFor(message) {
    const inWorker = (method, message, ask) => {
      const task = { message, attempt: 1, wantsJson: true };
      const environment = { ...settings, isRequest: () => false, log() {}, ask };
      const context = new CallContext(0, task, environment);
      return { context, result: method(this.#module, task, context, settings) };
    };
    return {
      ...{ settings, runs: this.#runs, scope: "s", stopping: this.stopping.signal },
      log: { info() {}, warn() {}, error() {} },
      admit: async () => ({ kind: "returned", ...await inWorker(admit, message).result }),
      pass: (first, sync) => {
        const ask = async (_, __, params) => await this.sync(params, sync);
        const { context, result } = inWorker(pass, first, ask);
        return result.then(() => ({ kind: "returned" }), (error) => {
          context.abort(error);
          if (error === CUT) return { kind: "withdrawn" };
          this.failures.push(failureOf(error));
          return { kind: "failed", failure: failureOf(error) };
        });
      },
      request: (request) => Promise.resolve(void this.requests.push(request)),
      calleeOf: () => Promise.resolve(this.callee),
      hasBacklog: () => Promise.resolve(this.backlog),
    };
  }
}
