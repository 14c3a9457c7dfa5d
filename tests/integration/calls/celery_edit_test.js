import assert from "node:assert/strict";
import { taskMessage } from "../../support/celery.js";
import { scene } from "../../support/scene.js";
import { witness } from "../../support/witness.js";

Deno.test("celery: a task that fails for good after its consumer was replaced does not run again", async () => {
  await using seen = witness();
  const file = (concurrency) =>
    `${
      seen.source(
        `{ envelope: "celery", retry: false, concurrency: ${concurrency} }`,
        `(_, ctx) => report("task", ctx)`,
      )
    }
    export const onFailure = (_, __, ctx) => report("hook", ctx);`;
  await using fixture = await scene({ "functions/edited.js": file(2) });
  const { host, peer, project } = fixture;
  await peer.channel.assertQueue("reports");
  const go = seen.hold("task");
  const { body, properties } = taskMessage("any", [], {}, { replyTo: "reports" });
  await peer.send("edited", body, properties);
  await seen.saw("task");
  project.write("functions/edited.js", file(3));
  await host.logged({ function: "edited", event: "reloaded" });
  go("throw");
  const { status } = (await peer.take("reports")).json;
  assert.deepEqual([status, seen.of("task").length, seen.of("hook").length], ["FAILURE", 1, 1]);
});
