// The only stage of a workflow's message. It gives the rules of workflow/ the broker and the workers.

import { messageOf } from "../../api/errors.ts";
import { sendTo } from "../../broker/publish/send.ts";
import { sendInSpan } from "../../broker/publish/tracing.ts";
import { depthOf } from "../../broker/topology/inspect.ts";
import { NO_BYTES } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Publication } from "../../message/message.ts";
import {
  type Failure,
  finalFailure,
  type Outcome,
  retryableFailure,
} from "../../message/outcome.ts";
import { scalarIn, splitTable } from "../../message/table.ts";
import { handle } from "../../workflow/handle.ts";
import { isSignal, replyIn } from "../../workflow/signal.ts";
import type { Workflow } from "../../workflow/workflow.ts";
import type { MessageContext, Stage } from "../context.ts";
import { followUp } from "../effects/follow_up.ts";
import { publishAll } from "../effects/publish.ts";
import { replyWith, replyWithError } from "../effects/reply.ts";
import { jobOf } from "../job.ts";
import { failureBeforeRun } from "../precheck.ts";
import { publishFailure } from "../report.ts";
import { scopeOf } from "../scope.ts";
import type { Callee } from "../version.ts";

const NO_WORKFLOW = finalFailure(
  "bad_input",
  "The message is for a workflow's run, and this function has no config.workflow",
);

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
          wantsJson: scalarIn(fields, HEADER.accept) === "application/json",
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
        (traced) => sendTo(session, traced.target, traced, true),
        (problem) => problem?.kind,
      );
      return problem && { ...publishFailure(problem), permanent: problem.kind !== "full" };
    },
    async answer(request, result) {
      const caller = { ...context, message: { ...context.message, ...request } };
      if ("reply" in result) {
        return replyWith(caller, { ...result.reply, properties: { ...result.reply.properties } });
      }
      if (await followUp(caller, result.failure) === "withdrawn") {
        throw new Error("No worker could read what is to follow the failure");
      }
      return replyWithError(caller, result.failure, false);
    },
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
