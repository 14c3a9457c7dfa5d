// One message on a workflow's queue. It is first recorded in its run, and from then on the store and
// not the broker keeps it safe. If that leaves the run due and free, a pass follows.

import { hash } from "node:crypto";
import { Refusal } from "../api/errors.ts";
import { NO_BYTES, readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import { httpOf } from "../message/http.ts";
import { type Content, type Publication, type Received, routeOf } from "../message/message.ts";
import { type Failure, finalFailure, type Outcome } from "../message/outcome.ts";
import { conflictReply, senderOf } from "../message/repeat.ts";
import { joinTable, splitTable } from "../message/table.ts";
import { type Entry, entryOf, NO_CONTENT } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import { Pass } from "./pass.ts";
import { claimWake } from "./progress.ts";
import { receive, start } from "./receive.ts";
import { type Draft, hasEnded } from "./run.ts";
import type { Update } from "./runs.ts";
import { type Signal, signalIn, wakeMessage } from "./signal.ts";
import type { Workflow } from "./workflow.ts";

/** `request`: the message wants a reply. */
export async function handle(
  workflow: Workflow,
  message: Received,
  request: boolean,
): Promise<Outcome> {
  try {
    const signal = signalIn(message, workflow.settings.queue.name);
    return await (signal ? deliver(workflow, signal, message) : begin(workflow, message, request));
  } catch (error) {
    if (error instanceof Refusal) return failed(finalFailure(error.code, error.message));
    if (error === workflow.stopping.reason) return { kind: "withdrawn" };
    throw error;
  }
}

async function deliver(workflow: Workflow, signal: Signal, message: Content): Promise<Outcome> {
  const { id, key, kind } = signal;
  const { result, wake } = await advance(workflow, id, {
    keys: kind === "wake" ? [] : [key],
    change: (draft) => receive(draft, signal, message, workflow.settings.workflow!.keep),
  });
  if (typeof result === "object") return failed(result);
  if (result === "late" && signal.kind === "event") {
    workflow.log.info("The run {runId} has ended, so its event {name} is dropped", {
      event: "late_event",
      ...{ runId: id, name: signal.name },
    });
  }
  return { kind: "returned", reply: copyOf(NO_CONTENT), publications: wake };
}

async function begin(workflow: Workflow, message: Received, request: boolean): Promise<Outcome> {
  const admitted = await workflow.admit();
  if (admitted.kind !== "returned" || !admitted.run) return admitted;
  const { run: { id, state }, publications } = admitted;
  const sender = senderOf(httpOf(message), id);
  const content = withoutCredentials(message);
  const seed = crypto.randomUUID();
  const first = entryOf({ kind: "start", id, seed, state, ...routeOf(message) }, {
    content,
    publications,
  });
  const caller = request ? callerOf(content, !!workflow.settings.envelope) : undefined;
  const { result, wake } = await advance(workflow, id, {
    keys: caller ? [caller.key] : [],
    guess: null,
    change(draft) {
      if (draft.row.state === "unstarted") draft.details.sender = sender || undefined;
      // Whoever knows a run's id must not get the result that another's credentials asked for.
      if ((draft.details.sender ?? "") !== sender && sender !== "") return "conflict";
      return start(draft, first, caller) ?? (hasEnded(draft.row.state) ? "ended" : "under way");
    },
  });
  if (typeof result === "object") return failed(result);
  const returned = { kind: "returned", reply: copyOf(NO_CONTENT), publications: wake } as const;
  if (result === "conflict") return { ...returned, reply: conflictReply() };
  if (!request) return returned;
  if (result === "under way") return { ...returned, deferred: true };
  const history = new History(await workflow.runs.entries({ scope: workflow.scope, id }));
  // It has been retried, or has expired, since this message's write.
  if (!history.end) return await begin(workflow, message, request);
  await workflow.answer(content, history);
  return { ...returned, deferred: true };
}

/** Makes a change to a run, and then a pass if one is due. `wake` is the message for the next. */
async function advance<Result>(
  workflow: Workflow,
  id: string,
  { change, ...update }: Update<Result>,
): Promise<{ result: Result; wake: Publication[] }> {
  const run = { scope: workflow.scope, id };
  const pass = new Pass(workflow, run);
  const updated = await workflow.runs.update(run, {
    ...update,
    signal: workflow.stopping,
    change(draft: Draft) {
      const [result, claimed] = [change(draft), pass.claim(draft)];
      // A pass that has the run sends the wake when it is over.
      return { result, claimed, wakeAt: draft.details.pass ? undefined : claimWake(draft) };
    },
  }).catch((error) => {
    pass.forget(true);
    throw error;
  });
  const { result, claimed } = updated.result;
  if (!claimed) pass.forget(false);
  const wakeAt = claimed ? await pass.run(updated) : updated.result.wakeAt;
  const queue = workflow.settings.queue.name;
  return { result, wake: wakeAt === undefined ? [] : [wakeMessage(queue, id, wakeAt)] };
}

/** An HTTP request's headers are for the middleware, and are not stored. */
function withoutCredentials({ properties, body }: Content): Content {
  const fields = splitTable(properties.headers).filter(({ name }) => name !== HEADER.httpHeaders);
  return { properties: { ...properties, headers: joinTable(fields) }, body };
}

/** An envelope's error reply may need the request's body. */
function callerOf({ properties, body }: Content, withBody: boolean): Entry {
  const { replyTo, correlationId, messageId } = properties;
  const address = JSON.stringify([replyTo, correlationId ?? messageId].map(readable));
  const key = `caller:${hash("sha256", address, "base64url").slice(0, 24)}`;
  const content = { properties, body: withBody ? body : NO_BYTES };
  return entryOf({ kind: "caller" }, { key, content });
}

/** Sending a reply writes to its properties. */
function copyOf({ properties, body }: Content): Content {
  return { properties: { ...properties }, body };
}

function failed(failure: Failure): Outcome {
  return { kind: "failed", failure };
}
