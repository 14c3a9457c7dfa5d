import assert from "node:assert/strict";
import * as fc from "fast-check";
import { groupConflictsAmong } from "../../host/registry/group_conflicts.ts";
import { lineupsOf } from "../../host/workers/lineup.ts";
import { CoreBudget } from "../../host/workers/scaling.ts";

const member = (name, memory, modules = []) => ({
  program: { name, file: name, grants: { net: "" }, modules: new Map(modules) },
  settings: { group: "g", memory },
});

Deno.test("no lineup holds two versions of a function or module, or two limits", () => {
  const modules = fc.array(fc.tuple(fc.constantFrom("x", "y"), fc.nat(1)), { maxLength: 2 });
  const any = fc.tuple(fc.nat(5), fc.nat(1), modules).map((parts) => member(...parts));
  fc.assert(
    fc.property(fc.array(any), (members) => {
      const lineups = lineupsOf(members);
      assert.equal(new Set(lineups.flat()).size, members.length);
      assert.equal(lineups.flat().length, members.length);
      for (const lineup of lineups) {
        const loaded = lineup.flatMap(({ program }) => [...program.modules]);
        assert.equal(new Set(loaded.map(String)).size, new Map(loaded).size);
        assert.equal(new Set(lineup.map(({ program }) => program.name)).size, lineup.length);
        assert.equal(new Set(lineup.map(({ settings }) => settings.memory)).size, 1);
      }
    }),
    { seed: 4 },
  );
});

Deno.test("a group's terms are those of its settled members, or else of most", () => {
  /** Each row is the memory that a member serves with, and the memory that it asks for. */
  const refused = (...rows) => {
    const claims = rows.map((row, n) => {
      const [serving, latest] = row.map((memory) => memory && member(`f${n}`, memory));
      return { serving, latest };
    });
    return [...groupConflictsAmong([...claims.keys()], (n) => claims[n]).keys()];
  };
  const none = undefined;
  assert.deepEqual(refused([none, 1], [none, 1], [none, 2]), [2]);
  assert.deepEqual(refused([none, 1], [none, 2]), [0, 1]);
  assert.deepEqual(refused([1, 1], [none, 2], [1, 2]), [1, 2]);
  assert.deepEqual(refused([1, 2], [1, 2]), []);
  // A member whose edit is broken holds nobody back.
  assert.deepEqual(refused([1, none], [1, 2]), []);
});

Deno.test("the host has no core to spare once its workers keep all of them busy", () => {
  const budget = new CoreBudget(2);
  budget.users.add({ demand: 1 }).add({ demand: 0.2 });
  assert.equal(budget.hasSpare, true);
  budget.users.add({ demand: 0.7 });
  assert.equal(budget.hasSpare, false);
});
