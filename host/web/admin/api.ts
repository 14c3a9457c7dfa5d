// The dashboard's data and actions. The server has checked the token of each request.

import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { messageOf, Refusal } from "../../api/errors.ts";
import { utf8 } from "../../message/bytes.ts";
import type { Publication } from "../../message/message.ts";
import { toPublication } from "../../message/outgoing.ts";
import { errorIn } from "../../message/read_reply.ts";
import { deadApiOf } from "./dead/api.ts";
import { detailOf } from "./views/detail.ts";
import { excerpt } from "./excerpt.ts";
import { logPageOf } from "./views/logs.ts";
import { type MessageView, messageViewOf } from "./messages.ts";
import { overviewOf } from "./views/overview.ts";
import { askAll, idSchema, logQuerySchema } from "./questions.ts";
import { addressFor, audit, nameIn, parse, refuse } from "./requests.ts";
import { routingOf } from "./views/routing.ts";
import { runsApiOf } from "./runs/api.ts";
import type { Sources } from "./sources.ts";
import { traceOf } from "./views/trace.ts";

const MAX_REQUEST = 2 * 2 ** 20;

const string = z.string("a string");
const routingSchema = z.strictObject({
  exchange: string,
  routingKey: string,
  headers: z.record(string, z.union([string, z.number(), z.boolean()]), "an object").optional(),
}, "an object");
const trySchema = z.strictObject({
  kind: z.enum(["call", "send"], '"call" or "send"'),
  body: string,
  contentType: string.optional(),
  headers: z.record(string, string, "an object").optional(),
}, "an object");

/** Empty for an event that was sent. */
export interface TryResult {
  duration?: number;
  /** The code of an error reply. */
  error?: string;
  reply?: MessageView;
}

export function apiOf(sources: Sources): Hono {
  const app = new Hono().basePath("/api");
  app.use(bodyLimit({ maxSize: MAX_REQUEST, onError: () => refuse(413, "The limit is 2MB") }));

  app.get(
    "/overview",
    async (c) => c.json(await overviewOf(sources, await askAll(sources, "overview", null))),
  );
  app.get("/function", async (c) => {
    await addressFor(c, sources);
    const detail = detailOf(await askAll(sources, "detail", nameIn(c)));
    return c.json(detail ?? refuse(503, "No host that has this function answers"));
  });
  app.get("/log", async (c) => {
    const query = await parse(logQuerySchema, c.req.query());
    return c.json(logPageOf(await askAll(sources, "log", query)));
  });
  app.get("/trace", async (c) => {
    const id = await parse(idSchema, c.req.query("id"));
    return c.json(await traceOf(id, (ids) => askAll(sources, "calls", { ids })));
  });
  app.get("/routing", async (c) => {
    const asked = c.req.query("message");
    const message = asked ? await messageToRoute(asked) : undefined;
    return c.json(await routingOf(sources, await askAll(sources, "routes", null), message));
  });

  app.post("/pause", async (c) => {
    await addressFor(c, sources);
    await sources.host.fleet.pause(nameIn(c));
    audit(c, "paused", "Paused");
    return c.json({});
  });
  app.post("/resume", async (c) => {
    await addressFor(c, sources);
    await sources.host.fleet.resume(nameIn(c));
    audit(c, "resumed", "Resumed");
    return c.json({});
  });
  app.post("/try", async (c) => c.json(await tryFunction(c, sources)));
  app.route("/dead", deadApiOf(sources));
  app.route("/runs", runsApiOf(sources));

  app.notFound(() => refuse(404, "There is no such path"));
  return app.onError((error, c) => {
    const otherwise = error instanceof Refusal ? 400 : 503;
    const status = error instanceof HTTPException ? error.status : otherwise;
    return c.json({ error: { message: excerpt(messageOf(error)) } }, status);
  });
}

async function messageToRoute(json: string): Promise<Publication> {
  const { headers, ...target } = await parse(routingSchema, Promise.try(JSON.parse, json));
  return toPublication(target, "", { headers }, Infinity);
}

/** Sends the function a real request or event, through the broker. */
async function tryFunction(c: Context, sources: Sources): Promise<TryResult> {
  const { caller } = sources.host;
  const { kind, body, contentType, headers } = await parse(trySchema, c.req.json());
  const { target, timeout } = await addressFor(c, sources);
  const options = { headers, contentType, persistent: kind === "send" };
  const message = toPublication(target, utf8(body), options, Infinity);
  message.properties.contentType = contentType;
  if (kind === "send") {
    await caller.send(message, { timeout: 10_000 });
    return {};
  }
  const started = performance.now();
  const reply = await caller.call(message, { timeout: timeout + 5000 }, {});
  const duration = performance.now() - started;
  const error = errorIn(reply)?.code;
  const view = messageViewOf(reply);
  return { duration, error, reply: error ? { ...view, body: excerpt(view.body, 8000) } : view };
}
