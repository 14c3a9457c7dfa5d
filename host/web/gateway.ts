// Exposes the functions that have `http`, and listens only while there is one.

import { getLogger } from "@logtape/logtape";
import { Hono } from "hono";
import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import { sleep } from "../async/sleep.ts";
import { METHODS } from "../config/route.ts";
import type { Settings } from "../config/settings.ts";
import type { Registry } from "../registry/registry.ts";
import { Admission } from "./admission.ts";
import { descriptorLimit } from "./connections.ts";
import { forward, type Reach } from "./forward.ts";
import { listen, type Listening, type ListenOptions } from "./listen.ts";
import { errorResponse, refusal } from "./responses.ts";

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
  #app = new Hono();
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
    this.#app = this.#route(exposed);
    if (this.#state.kind === "shut" && exposed.length > 0) {
      const listening = listen(
        this.#listenOptions,
        this.#maxConnections,
        (request) => this.#app.fetch(request),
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

  #route(functions: readonly Settings[]): Hono {
    const app = new Hono({ strict: false });
    // Hono takes the first route that matches, so /orders/open must come before /orders/:id.
    const shape = ({ http }: Settings): string =>
      http!.path.replace(/[^/]+/g, (part) => part[0] === ":" ? "1" : "0");
    for (const settings of functions.toSorted((a, b) => shape(a) < shape(b) ? -1 : 1)) {
      const { method, path } = settings.http!;
      app.on(method, path, ({ req }) => this.#answer(settings, req.raw, req.param()));
    }
    return app.notFound(({ req }) => {
      const allowed = METHODS.filter((method) => app.router.match(method, req.path)[0].length > 0);
      if (allowed.length === 0) return refusal("not_found", "No function has this path");
      return refusal("method_not_allowed", `Use ${allowed.join(" or ")}`, {
        allow: allowed.join(", "),
      });
    });
  }

  async #answer(
    settings: Settings,
    request: Request,
    params: Record<string, string>,
  ): Promise<Response> {
    try {
      using seat = this.#admission.admit();
      return await forward(this.#host, {
        request,
        params,
        settings,
        seat,
        signal: this.#givenUp.signal,
      });
    } catch (error) {
      if (error instanceof CallError) return errorResponse(error);
      log.error("The gateway could not answer for {function}: {cause}", {
        event: "gateway_failed",
        function: settings.name,
        cause: messageOf(error),
      });
      return refusal("failed", "The gateway failed. The host's log has the cause");
    }
  }
}
