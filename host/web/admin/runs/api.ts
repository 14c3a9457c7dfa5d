// The API's routes for a workflow's runs: list, read, notify, cancel and retry.

import { type Context, Hono } from "hono";
import { z } from "zod";
import { scopeOf } from "../../../dispatch/scope.ts";
import { type Action, RunRefuses, signalRun, type Workplace } from "../../../fleet/run_signals.ts";
import { utf8 } from "../../../message/bytes.ts";
import { requireName } from "../../../message/notification.ts";
import { FILTERS, listRuns, NoSuchRun, readRun } from "../../../workflow/browse.ts";
import type { RunSummary } from "../../../workflow/view.ts";
import { idSchema } from "../questions.ts";
import { addressFor, audit, parse, refuse } from "../requests.ts";
import type { Sources } from "../sources.ts";
import { runPageOf, shownSummary } from "./page.ts";

const PAGE = 50;

const string = z.string("a string");
const whole = string.regex(/^\d{1,15}$/, "a whole number").transform(Number);
const listSchema = z.object({
  state: z.enum(FILTERS, FILTERS.join(", ")).optional(),
  /** The last run of the page before. */
  afterId: string.optional(),
  afterStarted: whole.optional(),
});
const runSchema = z.object({ id: idSchema, page: whole.optional(), failures: string.optional() });
const controlSchema = z.strictObject({ id: string }, "an object");
const retrySchema = controlSchema.extend({ undos: z.boolean("true or false").optional() });
const notifySchema = controlSchema.extend({
  event: string,
  value: string.default(""),
  contentType: string.optional(),
});

export interface RunList {
  runs: RunSummary[];
  /** Whether older ones follow. */
  more: boolean;
}

export function runsApiOf(sources: Sources): Hono {
  const app = new Hono();
  app.get("/", async (c) => {
    const { state: filter, afterId: id, afterStarted: created } = await parse(
      listSchema,
      c.req.query(),
    );
    const { journal, scope } = await placeFor(c, sources);
    const after = id === undefined || created === undefined ? undefined : { id, created };
    const runs = await Array.fromAsync(
      listRuns(journal, scope, { filter, after, limit: PAGE + 1 }),
    );
    const list: RunList = { runs: runs.slice(0, PAGE).map(shownSummary), more: runs.length > PAGE };
    return c.json(list);
  });
  app.get("/run", async (c) => {
    const { id, page, failures } = await parse(runSchema, c.req.query());
    const { journal, scope } = await placeFor(c, sources);
    const view = await readRun(journal, { scope, id }, (content) => content).catch(withStatus);
    return c.json(runPageOf(view, { page, onlyFailures: !!failures }));
  });

  const act = async (c: Context, id: string, action: Action): Promise<Response> => {
    const place = await placeFor(c, sources);
    const run = JSON.stringify(requireName("A run's id", id));
    // This is logged first, since `signalRun` can still fail after it has sent the message.
    audit(c, `run_${action.kind}`, `Asked to ${action.kind} the run ${run}`);
    return c.json(await signalRun(place, id, action).catch(withStatus));
  };
  app.post("/notify", async (c) => {
    const { id, event, value, contentType } = await parse(notifySchema, c.req.json());
    return await act(c, id, { kind: "notify", event, body: utf8(value), contentType });
  });
  app.post("/cancel", async (c) => {
    const { id } = await parse(controlSchema, c.req.json());
    return await act(c, id, { kind: "cancel" });
  });
  app.post("/retry", async (c) => {
    const { id, undos } = await parse(retrySchema, c.req.json());
    return await act(c, id, { kind: "retry", undos });
  });
  return app;
}

/** Where the runs of the workflow that the request names are. Only this host's own store is read. */
async function placeFor(c: Context, sources: Sources): Promise<Workplace & { scope: string }> {
  const { source: { queue }, workflow } = await addressFor(c, sources);
  const { broker, caller, store: { state } } = sources.host;
  if (!workflow) refuse(404, "This function is not a workflow");
  const isSilent = state.kind === "opening" || state.kind === "down";
  if (isSilent || !workflow.store) refuse(503, "The store does not answer");
  if (state.kind !== "up" || state.id !== workflow.store) {
    refuse(409, `This host does not use the store of these runs. Ask the host ${workflow.host}`);
  }
  const session = broker.current ?? refuse(503, "The host is not connected to the broker");
  return { session, caller, journal: state.store.journal!, queue, scope: scopeOf(session, queue) };
}

function withStatus(error: Error): never {
  if (error instanceof NoSuchRun) refuse(404, error.message);
  if (error instanceof RunRefuses) refuse(409, error.message);
  throw error;
}
