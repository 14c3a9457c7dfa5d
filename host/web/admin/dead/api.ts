// The API's routes for dead letters: list, read, replay and purge.

import { type Context, Hono } from "hono";
import { z } from "zod";
import type { Session } from "../../../broker/connection/session.ts";
import { listDead, purgeDead, replayDead, type Source } from "../../../broker/dead/dead_queue.ts";
import { deadQueue } from "../../../broker/topology/names.ts";
import { utf8 } from "../../../message/bytes.ts";
import { Listings } from "./listings.ts";
import { messageViewOf, rowOf } from "../messages.ts";
import { addressFor, audit, parse, refuse } from "../requests.ts";
import type { Sources } from "../sources.ts";

const choiceSchema = z.strictObject({
  ids: z.array(z.string("a string"), "a list").min(1, "a list that is not empty").optional(),
  listed: z.object({ at: z.int("a whole number") }, "an object").optional(),
  body: z.string("a string").optional(),
}, "an object");

export function deadApiOf(sources: Sources): Hono {
  const { host: { broker }, queues } = sources;
  const listings = new Listings();

  const withDead = async <Result>(
    c: Context,
    work: (session: Session, source: Source) => Promise<Result>,
  ): Promise<Result> => {
    const { source } = await addressFor(c, sources);
    const session = broker.current ?? refuse(503, "The host is not connected to the broker");
    return await queues.browse(session, deadQueue(source.queue), () => work(session, source));
  };

  const app = new Hono();
  app.get("/", async (c) => {
    const { error, text, zone, page = "" } = c.req.query();
    const query = { error: error || undefined, text, zone, page: Math.max(0, parseInt(page) || 0) };
    return c.json(await withDead(c, (session, source) => listings.read(session, source, query)));
  });
  app.get("/letter", (c) =>
    withDead(c, async (session, source) => {
      for await (const letter of listDead(session, source, { ids: [c.req.query("id") ?? ""] })) {
        return c.json({ ...rowOf(letter), ...messageViewOf(letter.message) });
      }
      return refuse(404, "This dead letter is no longer in the queue");
    }));
  app.post("/:verb{replay|purge}", async (c) => {
    const { ids, listed, body: edited } = await parse(choiceSchema, c.req.json());
    const replays = c.req.param("verb") === "replay";
    if (!ids === !listed) refuse(400, "Choose dead letters with either ids or listed");
    if (edited !== undefined && !(replays && ids?.length === 1)) {
      refuse(400, "body goes with replay and one id");
    }
    if (replays && broker.current?.blocked) refuse(503, "The broker accepts no messages now");
    const body = edited === undefined ? undefined : utf8(edited);
    const count = await withDead(c, (session, source) => {
      const filter = listed
        ? listings.filterOf(source.queue, listed.at) ??
          refuse(409, "This host no longer knows that list. Refresh it and choose again")
        : { ids };
      return replays
        ? replayDead(session, source, filter, { body })
        : purgeDead(session, source, filter);
    });
    const letters = `${count} dead letter${count === 1 ? "" : "s"}`;
    audit(c, replays ? "replayed" : "purged", `${replays ? "Replayed" : "Purged"} ${letters}`);
    return c.json({ count });
  });
  return app;
}
