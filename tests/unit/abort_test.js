import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { Aborter, onAbort } from "../../host/async/abort.ts";

Deno.test("onAbort leaves no listener on a signal that no one follows, and can follow it again", () => {
  const controller = new AbortController();
  const heard = [];
  const follow = (name) => onAbort(controller.signal, () => heard.push(name));
  const listeners = () => getEventListeners(controller.signal, "abort").length;
  const [first, second] = [follow("first"), follow("second")];
  first();
  assert.equal(listeners(), 1);
  second();
  assert.equal(listeners(), 0);
  follow("third");
  second();
  controller.abort();
  assert.deepEqual(heard, ["third"]);
});

for (const Controller of [AbortController, Aborter]) {
  Deno.test(`${Controller.name}: subscribers hear once and in order, unless an earlier one removes them`, () => {
    const controller = new Controller();
    const heard = [];
    const follow = (name, then) =>
      onAbort(controller.signal, () => {
        heard.push([name, controller.signal.reason]);
        then?.();
      });
    const first = follow("first", () => [first(), second(), controller.abort("again")]);
    const second = follow("second");
    follow("third");
    const derived = AbortSignal.any([controller.signal]);
    controller.abort("why");
    controller.abort("later");
    assert.deepEqual(heard, [["first", "why"], ["third", "why"]]);
    assert.equal(derived.reason, "why");
  });
}

Deno.test("a subscriber that throws stops neither the others nor whoever aborts", async () => {
  const aborter = new Aborter();
  const reported = Promise.withResolvers();
  const report = (event) => [event.preventDefault(), reported.resolve(event.error.message)];
  addEventListener("error", report, { once: true });
  let heard = false;
  onAbort(aborter.signal, () => {
    throw new Error("broken");
  });
  onAbort(aborter.signal, () => heard = true);
  aborter.abort();
  assert.ok(heard);
  assert.equal(await reported.promise, "broken");
});
