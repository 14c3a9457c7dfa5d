// The functions of one group run in one process, so they need the same permissions and `memory`.

import { formatSize } from "../api/units.ts";
import { differencesOf } from "../workers/lineup.ts";
import type { Loadable } from "../workers/program.ts";

export interface GroupClaim {
  /** The function as its files are now. Undefined while it loads, or if it cannot. */
  latest?: Loadable;
  /** The version that serves. */
  serving?: Loadable;
}

/**
 * For each function that cannot be in its group, the reason. The terms are those of the members
 * that serve and have not changed theirs. Without any, they are those that most members have.
 */
export function groupConflictsAmong<Each>(
  all: readonly Each[],
  claimOf: (one: Each) => GroupClaim,
): Map<Each, Error> {
  const members = all.flatMap((one) => {
    const { latest, serving } = claimOf(one);
    if (!latest?.settings.group) return [];
    const settled = serving?.settings.group === latest.settings.group && agree(serving, latest);
    return [{ one, latest, settled }];
  });
  const conflicts = new Map<Each, Error>();
  for (const group of Map.groupBy(members, ({ latest }) => latest.settings.group).values()) {
    const settled = group.filter(({ settled }) => settled);
    const voters = (settled.length > 0 ? settled : group).map(({ latest }) => latest);
    const votes = new Map(voters.map((a) => [a, voters.filter((b) => agree(a, b)).length]));
    const most = Math.max(...votes.values());
    const leaders = voters.filter((voter) => votes.get(voter) === most);
    for (const { one, latest } of group) {
      const other = leaders.find((leader) => !agree(leader, latest));
      if (other) conflicts.set(one, refusal(latest, other));
    }
  }
  return conflicts;
}

function agree(one: Loadable, other: Loadable): boolean {
  return differencesOf(one, other).length === 0;
}

function refusal(one: Loadable, other: Loadable): Error {
  const [own, others] = [one, other].map(({ settings }) => formatSize(settings.memory));
  const causes = differencesOf(one, other).map((what) =>
    what === "memory" ? `memory (${own}, not ${others})` : `the permission "${what}"`
  );
  return new TypeError(
    `config.group "${one.settings.group}" is also the group of ${other.program.file}, from which ` +
      `it differs in ${causes.join(" and ")}. A group shares its workers, so give all of its ` +
      "functions the same, or take this one out",
  );
}
