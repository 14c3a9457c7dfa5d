// Finds a workflow's runs for a command. It reads the store itself, so that it needs neither a host
// nor a broker. Hosts that do run are asked whether that store is the one that they use.

import { messageOf } from "../../api/errors.ts";
import { parseAddresses } from "../../broker/connection/address.ts";
import type { Session } from "../../broker/connection/session.ts";
import { nearest } from "../../config/explain.ts";
import { scopeOf } from "../../dispatch/scope.ts";
import { RemoteFleet } from "../../fleet/remote.ts";
import { functionViewsOf, queuesOf, type Report } from "../../fleet/report.ts";
import type { Journal } from "../../store/journal.ts";
import { locateStore } from "../../store/location.ts";
import { STATES } from "../../workflow/browse.ts";
import { settingsOf } from "../addressing.ts";
import type { Invocation } from "../command.ts";
import { DEFAULT_URL, setting } from "../settings.ts";
import { complain } from "../terminal.ts";

export interface Located extends AsyncDisposable {
  journal: Journal;
  queue: string;
  scope: string;
}

/** Throws rather than give a place where the runs may not be. Without `session`, no host is asked. */
export async function locateRuns(
  invocation: Invocation,
  name: string,
  session: Session | undefined,
): Promise<Located> {
  const location = locateStore(setting(invocation, "store"), Deno.cwd());
  const { own, all } = await hostsOn(session);
  const queue = await queueOf(invocation, name, own, all);
  const serving = all.filter(({ functions }) => functions.some((fn) => fn.queue === queue));
  if (serving.length > 0 && !serving.some((report) => servesWorkflow(report, queue))) {
    throw new Error(`"${name}" is not a workflow`);
  }
  const theirs = serving.flatMap(({ store }) => store ?? []);
  const advice = theirs.length > 0
    ? `The hosts keep the runs of "${name}" at ${theirs[0].name}. Set WARREN_STORE as they have it`
    : "Run this in the project's folder, or set WARREN_STORE as the hosts have it";

  await using cleanup = new AsyncDisposableStack();
  if (!location.hasJournal) throw new Error(`${location.name} cannot keep runs. ${advice}`);
  const store = cleanup.adopt(await location.open(), (store) => store.close());
  const id = await store.identify!().catch((error) => {
    const cause = messageOf(error) || Object(error).code;
    throw new Error(`The store at ${location.name} cannot be read: ${cause}`);
  });
  if (!id) {
    throw new Error(`No host of this version has used a store at ${location.name}. ${advice}`);
  }
  const isConfirmed = theirs.some((store) => store.id === id);
  if (!isConfirmed && theirs.some((store) => store.id)) {
    throw new Error(`The store at ${location.name} is not the one in use. ${advice}`);
  }

  const [address] = parseAddresses(setting(invocation, "amqp-url") ?? DEFAULT_URL);
  const [journal, scope] = [store.journal!, scopeOf(session ?? { address }, queue)];
  if (!isConfirmed) {
    const doubt = theirs.length > 0
      ? `The hosts of "${name}" cannot reach their store at ${theirs[0].name}`
      : `No host of "${name}" answers`;
    // No runs and the wrong place look alike.
    if ((await journal.list(scope, { states: STATES, limit: 1 })).length === 0) {
      const names = functionViewsOf(own).filter(({ hosts }) => hosts.some((it) => it.workflow))
        .map((view) => view.name).filter((other) => other !== name);
      throw new Error(
        `${doubt}, and the store at ${location.name} has nothing for the queue ` +
          `"${queue}" in the vhost "${address.vhost}". ` +
          (names.length > 0
            ? `Did you mean "${nearest(name, names)}"?`
            : "Check the name, WARREN_STORE and AMQP_URL"),
      );
    }
    complain(`${doubt}. Using the store at ${location.name}.`);
  }
  const owned = cleanup.move();
  return { journal, queue, scope, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

/** Those of this login's project, and all that answer. */
async function hostsOn(session: Session | undefined): Promise<{ own: Report[]; all: Report[] }> {
  // A login may be allowed to publish to the workflow, and not to ask the hosts.
  const fleet = session && await RemoteFleet.open(session).catch(() => undefined);
  const all = await fleet?.reports(false) ?? [];
  return { own: fleet?.ofOwnProject(all) ?? [], all };
}

function servesWorkflow({ functions }: Report, queue: string): boolean {
  return functions.some((fn) => fn.queue === queue && fn.workflow);
}

/** What the project's hosts say comes first, since the files here may not be the ones they serve. */
async function queueOf(
  invocation: Invocation,
  name: string,
  own: Report[],
  all: Report[],
): Promise<string> {
  const served = queuesOf(name, functionViewsOf(own));
  if (served.length === 1) return served[0];
  const settings = await settingsOf(invocation, name);
  if (settings && !settings.workflow) throw new Error(`"${name}" is not a workflow`);
  const others = queuesOf(name, functionViewsOf(all));
  return settings?.queue.name ?? (others.length === 1 ? others[0] : name);
}
