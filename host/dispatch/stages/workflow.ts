// The only stage of a workflow's message. It gives the rules of workflow/ the broker and the workers.

import { messageOf } from "../../api/errors.ts";
import { sendTo } from "../../broker/publish/send.ts";
import { sendInSpan } from "../../broker/publish/tracing.ts";
import { depthOf } from "../../broker/topology/inspect.ts";
import { NO_BYTES } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content, Publication } from "../../message/message.ts";
import {
  type Failure,
  finalFailure,
  type Outcome,
  retryableFailure,
} from "../../message/outcome.ts";
import { withAddedHeaders } from "../../message/outgoing.ts";
import { scalarIn, splitTable } from "../../message/table.ts";
import type { History } from "../../message/workflow/history.ts";
import { handle } from "../../workflow/handle.ts";
import { isSignal, replyIn } from "../../workflow/signal.ts";
import type { Workflow } from "../../workflow/workflow.ts";
import { type MessageContext, type Stage, wantsJsonIn } from "../context.ts";
import { followUp } from "../effects/follow_up.ts";
import { publishAll } from "../effects/publish.ts";
import { replyWith, replyWithError } from "../effects/reply.ts";
import { jobOf, runAtEnd } from "../job.ts";
import { failureBeforeRun } from "../precheck.ts";
import { publishFailure } from "../report.ts";
import { scopeOf } from "../scope.ts";
import { termsOf } from "../terms.ts";
import type { Callee } from "../version.ts";

const NO_WORKFLOW = finalFailure(
  "bad_input",
  "The message is for a workflow's run, and this function has no config.workflow",
);

/** A throw leaves the run's callers to be answered later. */
const NO_WORKER = "No worker could read what is to follow the run's end";

export const workflow: Stage = (context, next) => {
  const { message, fields, request, version: { settings } } = context;
  const queue = settings.queue.name;
  if (!settings.workflow) return isSignal(message, fields, queue) ? stray(context) : next(context);
  // A reply that is too large must still reach its run, so that the invoke fails.
  const failure = replyIn(message, queue) ? undefined : failureBeforeRun(context);
  if (failure) return failure;
  context.readyAt = performance.now();
  return handle(workflowFor(context), message, request);
};

/** An edit has turned `workflow` off. A wake can be dropped, since the store knows what is due. */
function stray({ fields }: MessageContext): Outcome {
  return scalarIn(fields, HEADER.control) === "wake"
    ? { kind: "returned", reply: { properties: {}, body: NO_BYTES }, publications: [] }
    : { kind: "failed", failure: NO_WORKFLOW };
}

function workflowFor(context: MessageContext): Workflow {
  const { inbound: { session, stopping }, version: { host, settings, log } } = context;
  const resolve = async (request: Publication): Promise<Publication> => ({
    ...request,
    target: await host.resolve(request.target),
  });
  const calleesOf = (request: Publication): Promise<Callee[]> =>
    resolve(request).then(host.calleesOf, () => []);
  return {
    settings,
    scope: scopeOf(session, settings.queue.name),
    runs: host.runs,
    log,
    stopping,
    admit: () => context.current().pool.run({ ...jobOf(context), method: "admit" }),
    pass(message, sync, signal) {
      context.sync = sync;
      const fields = splitTable(message.properties.headers);
      return context.current().pool.run(
        {
          ...jobOf(context),
          ...{ method: "pass", message, attempt: 1, deadline: undefined },
          wantsJson: wantsJsonIn(fields),
          // The store gives this host the run, so a lost channel does not stop a step.
          signal,
        } as const,
      );
    },
    publish: (publications) => publishAll(context, publications),
    async request(request): Promise<Failure | undefined> {
      const resolved = await resolve(request).catch((error: Error) => error);
      if (resolved instanceof Error) return retryableFailure("unroutable", messageOf(resolved));
      const problem = await sendInSpan(
        resolved,
        "event",
        context.trace,
        (headers) => sendTo(session, resolved.target, withAddedHeaders(resolved, headers), true),
        (problem) => problem?.kind,
      );
      return problem && { ...publishFailure(problem), permanent: problem.kind !== "full" };
    },
    answer: (request, history) =>
      answer({ ...context, message: { ...context.message, ...request } }, history),
    async calleeOf(request) {
      const callees = (await calleesOf(request)).map(({ version }) => version.settings);
      return callees.find(({ reply }) => reply) ?? callees[0];
    },
    async hasBacklog(request) {
      const callees = (await calleesOf(request)).map(({ version }) => version.topology.queue.name);
      const named = typeof request.target === "string" ? [request.target] : [];
      const depths = (callees.length > 0 ? callees : named).map((queue) => depthOf(session, queue));
      return (await Promise.all(depths)).some((depth) => depth?.messageCount);
    },
  };
}

/** `caller.message` is a request that started or joined the run, which has ended. */
async function answer(caller: MessageContext, { start, end }: History): Promise<unknown> {
  const { content: reply } = end!;
  const { settings } = caller.version;
  const idOf = (message: Content): string | undefined => termsOf(message, settings)?.id;
  // The run itself has published what was to follow the message that started it.
  const hasJoined = idOf(caller.message) !== idOf(start!.content);
  const failure = end!.failure ?? (hasJoined ? await passOn(caller, reply) : undefined);
  if (!failure) return await replyWith(caller, { ...reply, properties: { ...reply.properties } });
  if (await followUp(caller, failure) === "withdrawn") throw new Error(NO_WORKER);
  return await replyWithError(caller, failure, false);
}

/** Sends what a message's envelope asks for after a success, such as the next step of its chain. */
async function passOn(context: MessageContext, reply: Content): Promise<Failure | undefined> {
  const outcome = await runAtEnd(context.current(), context, { method: "pass_on", reply });
  if (outcome.kind === "withdrawn") throw new Error(NO_WORKER);
  if (outcome.kind === "failed") return outcome.failure;
  return await publishAll(context, outcome.publications);
}
