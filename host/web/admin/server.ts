// The admin port: probes and metrics for anyone who can reach it, and the dashboard for the token.

import { getLogger } from "@logtape/logtape";
import { Hono } from "hono";
import { sleep } from "../../async/sleep.ts";
import { descriptorLimit } from "../connections.ts";
import { listen, type ListenOptions } from "../listen.ts";
import { readyResponse, type RunningHost } from "./host_state.ts";
import { isCrossSite, mayBeRebound, SAFETY_HEADERS } from "./guard.ts";
import { History, STEP } from "./history.ts";
import type { LogBuffer } from "./log_buffer.ts";
import { QueueDepths } from "./queue_depths.ts";
import { Tallies } from "./runs/tallies.ts";
import { TOPIC } from "./sources.ts";
import { bearsToken, projectToken } from "./token.ts";

const log = getLogger(["warren", "admin"]);

const MAX_CONNECTIONS = 256;

export interface AdminSettings {
  listenOptions: ListenOptions;
  /** The project's folder. */
  root: string;
  /** `WARREN_TOKEN`. Without it, the project's own token is used. */
  token?: string;
  logBuffer: LogBuffer;
}

export interface Admin extends AsyncDisposable {
  /** Opens the dashboard. It holds the token, so it is not for a log. */
  link: string;
}

/** Throws if it cannot listen. */
export async function startAdmin(host: RunningHost, settings: AdminSettings): Promise<Admin> {
  const { listenOptions, logBuffer } = settings;
  const token = settings.token ?? await projectToken(settings.root);
  const queues = new QueueDepths(host.broker);
  const history = new History();
  const sources = { host, queues, tallies: new Tallies(host), history, logBuffer };
  // The code behind each `import()` is loaded on first use, since many hosts are never looked at.
  host.fleet.answer(
    TOPIC,
    async (asked) => (await import("./questions.ts")).answer(sources, asked),
  );
  let api: Promise<Hono> | undefined;

  const app = new Hono();
  app.use(async ({ req: { raw } }, next) => {
    if (isCrossSite(raw)) return refuse(403, "Requests from other sites are refused");
    await next();
  });
  app.get("/healthz", () => Response.json({ status: "alive" }));
  app.on("GET", ["/readyz", "/metrics"], async ({ req: { raw } }, next) => {
    if (!mayBeRebound(raw, listenOptions.hostname) || bearsToken(raw, token)) return await next();
    return refuse(403, "Under this host name the token is needed. Or use the IP address");
  });
  app.get("/readyz", () => readyResponse(host));
  app.get(
    "/metrics",
    async () => await (await import("./metrics.ts")).metricsResponse(sources),
  );
  app.all("/api/*", async ({ req: { raw } }) => {
    if (!bearsToken(raw, token)) return refuse(401, "The token is missing or wrong");
    api ??= import("./api.ts").then(({ apiOf }) => apiOf(sources));
    return await (await api).fetch(raw);
  });
  app.get("*", async ({ req }) => await (await import("./assets.ts")).assetResponse(req.path));

  const maxConnections = Math.min(MAX_CONNECTIONS, Math.floor(descriptorLimit() / 16));
  const { origin, close } = await listen(listenOptions, maxConnections, async (request) => {
    const response = await app.fetch(request);
    for (const header of Object.entries(SAFETY_HEADERS)) response.headers.set(...header);
    return response;
  });
  const sampling = setInterval(() => {
    const { deployments } = host;
    history.sample(
      [...deployments.values()].flatMap(({ serving }) => serving?.endpoint.stats ?? []),
    );
    logBuffer.keepOnly(deployments);
  }, STEP);
  log.info("The dashboard, probes and metrics are on {origin}", { event: "admin", origin });
  const local = origin.replace(/\/\/(0\.0\.0\.0|\[::\]):/, "//localhost:");
  return {
    link: `${local}/#token=${encodeURIComponent(token)}`,
    async [Symbol.asyncDispose](): Promise<void> {
      clearInterval(sampling);
      await Promise.race([close(), sleep(100)]);
    },
  };
}

function refuse(status: 401 | 403, message: string): Response {
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return Response.json({ error: { message } }, { status, headers });
}
