import assert from "node:assert/strict";
import * as fc from "fast-check";
import { InFlightMap } from "../../host/async/in_flight_map.ts";

/** Multiples of a large power of two share a bucket. */
const key = fc.oneof(fc.nat(30), fc.nat(6).map((n) => n * 2 ** 31), fc.string({ maxLength: 2 }));
const step = fc.tuple(fc.constantFrom("set", "set", "delete", "next", "shift"), key);

Deno.test("an InFlightMap acts as a Map, also while it is being iterated", () => {
  const property = fc.property(fc.array(step, { size: "large" }), (steps) => {
    const [ours, theirs] = [new InFlightMap(), new Map()];
    let iterators = [ours.values(), theirs.values()];
    for (let [value, [action, key]] of steps.entries()) {
      if (action === "shift") [action, key] = ["delete", theirs.keys().next().value ?? key];
      if (action === "delete") assert.equal(ours.delete(key), theirs.delete(key));
      else if (action === "next") {
        const [got, expected] = iterators.map((iterator) => iterator.next());
        assert.deepEqual(got, expected);
        if (got.done) iterators = [ours.values(), theirs.values()];
      } else if (!theirs.has(key)) { for (const map of [ours, theirs]) map.set(key, value); }
      assert.deepEqual(
        [ours.size, ours.has(key), ours.get(key), ours.first?.key, [...ours.values()]],
        [theirs.size, theirs.has(key), theirs.get(key), [...theirs.keys()][0], [
          ...theirs.values(),
        ]],
      );
    }
    ours.clear();
    assert.deepEqual([ours.size, ...ours.values()], [0]);
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

Deno.test("an InFlightMap works on after it has grown large and been emptied", () => {
  const map = new InFlightMap();
  for (const round of [1, 2]) {
    for (let key = 0; key < 5000; key++) map.set(key, key * round);
    for (let key = 0; key < 5000; key++) assert.equal(map.get(key), key * round);
    for (let key = 0; key < 5000; key++) assert.ok(map.delete(key));
    assert.equal(map.first, undefined);
  }
});
