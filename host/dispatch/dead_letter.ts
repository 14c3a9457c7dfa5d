import { deadLetterOf, newId } from "../broker/dead_letter.ts";
import { keep } from "../broker/keep.ts";
import { declareDeadQueue } from "../broker/topology.ts";
import type { Failure } from "../contract/outcome.ts";
import type { Case } from "./case.ts";
import { fieldsFor } from "./report.ts";

export async function deadLetter(it: Case, failure: Failure): Promise<void> {
  const { delivery: { session, signal }, version: { host, settings, topology, log } } = it;
  const id = newId();
  const verdict = {
    id,
    code: failure.code,
    message: failure.message,
    attempts: it.attempt,
    function: settings.name,
    host: host.name,
  };
  const copy = deadLetterOf(it, settings.queue.name, verdict, session);
  await keep(session, topology.dead, copy, () => declareDeadQueue(session, topology), signal);
  it.version.stats.failed(it, failure, "dead_letter", id);
  log.error("Moved a message to {dead} ({code}): {cause}", {
    event: "dead_letter",
    id,
    dead: topology.dead,
    ...fieldsFor(it, failure),
  });
}
