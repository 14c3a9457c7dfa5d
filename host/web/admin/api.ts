// The dashboard's data and actions. Whoever gets here has shown the token.

import { getLogger } from "@logtape/logtape";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { messageOf, Refusal } from "../../api/errors.ts";
import type { Session } from "../../broker/connection/session.ts";
import { listDead, purgeDead, replayDead, type Source } from "../../broker/dead/dead_queue.ts";
import { deadQueue, targetOf } from "../../broker/topology/names.ts";
import { parseOrExplain } from "../../config/explain.ts";
import { utf8 } from "../../message/bytes.ts";
import { toPublication } from "../../message/outgoing.ts";
import { errorIn } from "../../message/read_reply.ts";
import type { Deployment } from "../../registry/deployment.ts";
import { excerpt } from "./log_buffer.ts";
import { Listings } from "./dead_listings.ts";
import { type MessageView, messageViewOf, rowOf } from "./messages.ts";
import { detailOf, overviewOf, type Sources } from "./views.ts";

const log = getLogger(["warren", "admin"]);

const MAX_REQUEST = 2 * 2 ** 20;

const string = z.string("a string");
const number = z.int("a whole number");
const trySchema = z.strictObject({
  kind: z.enum(["call", "send"], '"call" or "send"'),
  body: string,
  contentType: string.optional(),
  headers: z.record(string, string, "an object").optional(),
}, "an object");
const choiceSchema = z.strictObject({
  ids: z.array(string, "a list").min(1, "a list that is not empty").optional(),
  listed: z.object({ at: number }, "an object").optional(),
  body: string.optional(),
}, "an object");

/** Empty for an event that was sent. */
export interface TryResult {
  duration?: number;
  error?: string;
  reply?: MessageView;
}

/** A function is named in the query, since a path could not hold every name. */
export function apiOf(sources: Sources): Hono {
  const { host: { deployments, broker, caller, fleet }, queues, history, logBuffer } = sources;
  const listings = new Listings();

  const servingOf = ({ req }: Context): NonNullable<Deployment["serving"]> => {
    const deployment = deployments.get(req.query("name") ?? "") ??
      refuse(404, "There is no such function");
    return deployment.serving ??
      refuse(409, "This function has not loaded, so its queue is not known");
  };
  const audit = ({ req }: Context, event: string, what: string): void =>
    log.info("{what} from the dashboard", { event, what, function: req.query("name") });
  const withDead = <Result>(
    c: Context,
    work: (session: Session, source: Source) => Promise<Result>,
  ): Promise<Result> => {
    const { queue: { name: queue }, broadcast } = servingOf(c).definition.settings;
    const session = broker.current ?? refuse(503, "The host is not connected to the broker");
    return queues.browse(session, deadQueue(queue), () => work(session, { queue, broadcast }));
  };

  const app = new Hono().basePath("/api");
  app.use(bodyLimit({ maxSize: MAX_REQUEST, onError: () => refuse(413, "The limit is 2MB") }));
  app.get("/overview", async (c) => c.json(await overviewOf(sources)));
  app.get("/function", (c) => c.json(detailOf(servingOf(c), history)));
  app.get("/log", (c) => c.json(logBuffer.linesOf(c.req.query("name") ?? "")));

  app.post("/pause", async (c) => {
    await fleet.pause(servingOf(c).definition.settings.name);
    audit(c, "paused", "Paused");
    return c.json({});
  });
  app.post("/resume", async (c) => {
    await fleet.resume(servingOf(c).definition.settings.name);
    audit(c, "resumed", "Resumed");
    return c.json({});
  });

  app.post("/try", async (c) => {
    const { kind, body, contentType, headers } = await read(c, trySchema);
    const { settings } = servingOf(c).definition;
    const options = { headers, contentType, persistent: kind === "send" };
    const message = toPublication(targetOf(settings), utf8(body), options, Infinity);
    message.properties.contentType = contentType;
    if (kind === "send") return await caller.send(message, { timeout: 10_000 }), c.json({});
    const started = performance.now();
    const reply = await caller.call(message, { timeout: settings.timeout + 5000 }, {});
    const [duration, error] = [performance.now() - started, errorIn(reply)?.code];
    const shown = messageViewOf(reply);
    if (error) shown.body = excerpt(shown.body, 8000);
    return c.json({ duration, error, reply: shown } satisfies TryResult);
  });

  app.get("/dead", async (c) => {
    const { error, text, zone, page } = c.req.query();
    const query = { error: error || undefined, text, zone, page: Number(page) || 0 };
    return c.json(await withDead(c, (...at) => listings.read(...at, query)));
  });
  app.get("/dead/letter", (c) =>
    withDead(c, async (...at) => {
      const filter = { ids: [c.req.query("id") ?? ""] };
      for await (const letter of listDead(...at, filter)) {
        return c.json({ ...rowOf(letter), ...messageViewOf(letter.message) });
      }
      return refuse(404, "This dead letter is no longer in the queue");
    }));
  app.post("/dead/:verb{replay|purge}", async (c) => {
    const { ids, listed, body: edited } = await read(c, choiceSchema);
    const replays = c.req.param("verb") === "replay";
    if (!ids === !listed) refuse(400, "Choose dead letters with either ids or listed");
    if (edited !== undefined && !(replays && ids?.length === 1)) {
      refuse(400, "body goes with replay and one id");
    }
    const { name: queue } = servingOf(c).definition.settings.queue;
    const filter = listed
      ? listings.filterOf(queue, listed.at) ??
        refuse(409, "This host no longer knows that list. Refresh it and choose again")
      : { ids };
    if (replays && broker.current?.blocked) refuse(503, "The broker accepts no messages now");
    const body = edited === undefined ? undefined : utf8(edited);
    const count = await withDead(
      c,
      (...at) => replays ? replayDead(...at, filter, { body }) : purgeDead(...at, filter),
    );
    const letters = `${count} dead letter${count === 1 ? "" : "s"}`;
    audit(c, replays ? "replayed" : "purged", `${replays ? "Replayed" : "Purged"} ${letters}`);
    return c.json({ count });
  });

  app.notFound(() => refuse(404, "There is no such path"));
  return app.onError((error, c) => {
    const otherwise = error instanceof Refusal ? 400 : 503;
    const status = error instanceof HTTPException ? error.status : otherwise;
    return c.json({ error: { message: excerpt(messageOf(error)) } }, status);
  });
}

async function read<Schema extends z.ZodType>(
  { req }: Context,
  schema: Schema,
): Promise<z.output<Schema>> {
  try {
    return parseOrExplain(schema, await req.json(), "request");
  } catch (error) {
    return refuse(400, messageOf(error));
  }
}

function refuse(status: 400 | 404 | 409 | 413 | 503, message: string): never {
  throw new HTTPException(status, { message });
}
