import type { Session } from "../broker/connection/session.ts";
import { isPaused } from "../broker/fleet/pause_marker.ts";
import { exists } from "../broker/topology/inspect.ts";
import { nearest } from "../config/explain.ts";
import { RemoteFleet } from "../fleet/remote.ts";
import { type FunctionView, functionViewsOf, queuesOf } from "../fleet/report.ts";
import { loadAll } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { BROKER_OPTIONS, withBroker } from "./addressing.ts";
import type { Command, Invocation } from "./command.ts";
import { placeOf } from "./settings.ts";
import { complain, oneLine, print } from "./terminal.ts";

export const pause: Command = {
  words: "NAME",
  about:
    "Stops all hosts, present and future, from taking the messages of a function or a queue.\n" +
    "Calls under way finish, and messages wait in the queue until it is resumed.",
  options: BROKER_OPTIONS,
  run: (invocation) => setPaused(invocation, true),
};

export const resume: Command = {
  words: "NAME",
  about: "Ends the pause of a function or a queue, on all hosts.",
  options: BROKER_OPTIONS,
  run: (invocation) => setPaused(invocation, false),
};

function setPaused(invocation: Invocation, paused: boolean): Promise<number> {
  const [name] = invocation.words;
  return withBroker(invocation, async (broker) => {
    const session = await broker.session();
    const fleet = await RemoteFleet.open(session);
    const reports = await fleet.reports(false);
    const own = functionViewsOf(fleet.ofOwnProject(reports));
    const queues = await queuesNamed(invocation, session, own, functionViewsOf(reports));
    const hosts = reports
      .filter(({ functions }) => functions.some(({ queue }) => queues.includes(queue!)))
      .map(({ heartbeat }) => heartbeat.name);
    const silent = await fleet.setPaused(queues, paused, hosts);

    const done = `${paused ? "Paused" : "Resumed"} ${oneLine(name)}`;
    const count = hosts.length - silent.length;
    if (session.blocked) print(`${done}. The broker has an alarm, so hosts take 10 s to follow.`);
    else if (hosts.length === 0) print(`${done}. No host that answers has it at the moment.`);
    else print(`${done} on ${count} host${count === 1 ? "" : "s"}.`);
    if (silent.length > 0) complain(`Not confirmed yet by ${silent.join(", ")}.`);
    return 0;
  });
}

/** What running hosts say comes first, since the files here may not be the ones that they serve. */
async function queuesNamed(
  invocation: Invocation,
  session: Session,
  own: readonly FunctionView[],
  all: readonly FunctionView[],
): Promise<string[]> {
  const [name] = invocation.words;
  const served = queuesOf(name, own);
  if (served.length === 1) return served;
  const [finding] = await loadAll(readProject(placeOf(invocation)), name);
  const local = finding?.definition?.settings.queue.name;
  if (local !== undefined && (served.length === 0 || served.includes(local))) return [local];
  const found = served.length > 0 || own.length > 0 || finding ? served : queuesOf(name, all);
  if (found.length === 1) return found;
  if (found.length > 1) {
    throw new Error(
      `Hosts serve "${name}" from the queues ${found.join(" and ")}. Name one of those`,
    );
  }
  if (await isPaused(session, name) || await exists(session, name)) return [name];
  const names = own.map((view) => view.name).filter((other) => other !== name);
  const guess = names.length > 0 && `. Did you mean "${nearest(name, names)}"?`;
  const hint = finding?.problem ? `. ${finding.problem.message}` : guess || "";
  throw new Error(`"${name}" is no function that has loaded, and no queue${hint}`);
}
