import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { onAbort } from "../../host/async/abort.ts";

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
