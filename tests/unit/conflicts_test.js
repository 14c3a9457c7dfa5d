import assert from "node:assert/strict";
import { toSettings } from "../../host/config/to_settings.ts";
import { conflictsAmong } from "../../host/registry/conflicts.ts";

/** The refusals by file, given each file's serving config and the one that it asks for. */
function refusals(functions) {
  const claimants = Object.entries(functions).map(([file, { has, wants }]) => ({
    file,
    granted: has && toSettings(file, has),
    wanted: wants && toSettings(file, wants),
  }));
  return Object.fromEntries(
    [...conflictsAmong(claimants)].map(([{ file }, { message }]) => [file, message]),
  );
}

for (
  const [what, one, two, three] of [
    ["queue", { queue: "1" }, { queue: "2" }, { queue: "3" }],
    ["route", { http: "GET /1/:id" }, { http: "GET /2" }, { http: "GET /3" }],
  ]
) {
  Deno.test(`of two new functions with one ${what}, neither gets it`, () => {
    const refused = refusals({ a: { wants: one }, b: { wants: one }, c: { wants: two } });
    assert.deepEqual(Object.keys(refused), ["a", "b"]);
    assert.match(refused.a, new RegExp(`is also the ${what} of b`));
  });

  Deno.test(`the function that has a ${what} keeps it through an edit`, () => {
    const refused = refusals({ a: { has: one, wants: one }, b: { wants: one } });
    assert.deepEqual(Object.keys(refused), ["b"]);
  });

  Deno.test(`two functions can exchange their ${what}s`, () => {
    assert.deepEqual(refusals({ a: { has: one, wants: two }, b: { has: two, wants: one } }), {});
  });

  Deno.test(`a function that cannot move keeps its ${what} from one that was to take it`, () => {
    const refused = refusals({
      heir: { has: three, wants: one },
      mover: { has: one, wants: two },
      holder: { has: two },
    });
    assert.deepEqual(Object.keys(refused).sort(), ["heir", "mover"]);
    assert.match(refused.heir, /of mover/);
  });
}
