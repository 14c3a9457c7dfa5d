// Exposes the functions that have `http`, and listens only while there is one.

import { getLogger } from "@logtape/logtape";
import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import { sleep } from "../async/sleep.ts";
import type { Settings } from "../config/settings.ts";
import type { Registry } from "../registry/registry.ts";
import { Admission } from "./admission.ts";
import { descriptorLimit } from "./connections.ts";
import type { Handler } from "./fetch_adapter.ts";
import { forward, type Reach } from "./forward.ts";
import { listen, type Listening, type ListenOptions } from "./listen.ts";
import { errorResponse, refusal } from "./responses.ts";
import { type Match, routerFor } from "./router.ts";

const log = getLogger(["warren", "gateway"]);

/** Connections beyond those of waiting requests: idle, uploading, or being told to come back. */
const SPARE_CONNECTIONS = 4096;

type State =
  | { kind: "shut" }
  | { kind: "open"; listening: Promise<Listening> }
  | { kind: "stopped" };

export class Gateway {
  readonly #host: Reach;
  readonly #listenOptions: ListenOptions;
  readonly #maxConnections: number;
  readonly #admission: Admission;
  readonly #givenUp = new AbortController();
  #router?: Handler;
  #state: State = { kind: "shut" };

  constructor(host: Reach, listenOptions: ListenOptions, maxWaiting: number) {
    this.#host = host;
    this.#listenOptions = listenOptions;
    this.#maxConnections = Math.min(
      maxWaiting + SPARE_CONNECTIONS,
      Math.floor(descriptorLimit() / 2),
    );
    // Waiting requests must leave some connections over, on which to answer others with 503.
    this.#admission = new Admission(Math.min(maxWaiting, Math.floor(this.#maxConnections * 7 / 8)));
  }

  /** Serves the routes of the registry's functions from now on. Rejects if it cannot listen now. */
  async follow(registry: Registry): Promise<void> {
    registry.changes.addEventListener("change", () => {
      this.#update(registry.serving).catch((error) => {
        log.error("{cause}", { event: "gateway_failed", cause: messageOf(error) });
      });
    });
    await this.#update(registry.serving);
  }

  /** Takes no more requests, and gives those that wait `grace` ms to get their answers. */
  async stop(grace: number): Promise<void> {
    const state = this.#state;
    this.#state = { kind: "stopped" };
    if (state.kind !== "open") return;
    const closed = state.listening.then(({ close }) => close(), () => {});
    await Promise.race([closed, sleep(grace)]);
    this.#givenUp.abort(new CallError("unavailable", "This host is stopping"));
    await Promise.race([closed, sleep(100)]);
  }

  async #update(functions: readonly Settings[]): Promise<void> {
    const exposed = functions.filter(({ http }) => http);
    this.#router = routerFor(exposed, (request, match) => this.#answer(request, match));
    if (this.#state.kind === "shut" && exposed.length > 0) {
      const listening = listen(
        this.#listenOptions,
        this.#maxConnections,
        (request) => this.#router!(request),
      );
      const opening = this.#state = { kind: "open", listening };
      const { origin } = await listening.catch((error) => {
        // The next change to the functions tries again.
        if (this.#state === opening) this.#state = { kind: "shut" };
        throw error;
      });
      log.info("The gateway is on {origin}", { event: "gateway", origin });
    } else if (this.#state.kind === "open" && exposed.length === 0) {
      this.#state.listening.then(({ close }) => close(), () => {});
      this.#state = { kind: "shut" };
    }
  }

  async #answer(request: Request, match: Match): Promise<Response> {
    try {
      using seat = this.#admission.admit();
      return await forward(this.#host, { request, ...match, seat, signal: this.#givenUp.signal });
    } catch (error) {
      if (error instanceof CallError) return errorResponse(error);
      log.error("The gateway could not answer for {function}: {cause}", {
        event: "gateway_failed",
        function: match.settings.name,
        cause: messageOf(error),
      });
      return refusal("failed", "The gateway failed. The host's log has the cause");
    }
  }
}
