import { deadLetterOf } from "../../broker/dead/dead_letter.ts";
import { publishUntilConfirmed } from "../../broker/publish/own_queue.ts";
import { declareDeadQueue } from "../../broker/topology/topology.ts";
import { redact } from "../../log/mask.ts";
import type { Failure } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import { errorIdOf, fieldsFor } from "../report.ts";

export async function deadLetter(context: MessageContext, failure: Failure): Promise<undefined> {
  const { inbound: { session, signal }, version: { host, settings, topology, log, stats } } =
    context;
  const id = errorIdOf(context);
  const verdict = {
    id,
    code: failure.code,
    message: redact(failure.message),
    attempts: context.attempt,
    function: settings.name,
    host: host.name,
  };
  const copy = deadLetterOf(context, settings.queue.name, verdict, session);
  await publishUntilConfirmed(
    session,
    topology.dead,
    copy,
    () => declareDeadQueue(session, topology),
    signal,
  );
  context.deadLettered = true;
  stats.failed(context, failure, "dead_letter", id);
  log.error("Moved a message to {dead} ({code}): {cause}", {
    event: "dead_letter",
    id,
    dead: topology.dead,
    ...fieldsFor(context, failure),
  });
}
