import assert from "node:assert/strict";
import { source } from "../../support/function_source.js";
import { isAlive } from "../../support/host.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const [CALLS, LINES] = [24, 500];

/** Half a megabyte a call, and slowly enough to stay within a worker's own budget for output. */
const CHATTY = `async (_, { log }) => {
  for (let line = 0; line < ${LINES}; line++) log.info("x".repeat(1000));
  await sleep(200);
  return "served";
}`;

/** Puts a `cat` between the host and the test, which first says its process id. */
const THROUGH_CAT = ["bash", "-c", `exec "$@" > >(echo "reader $BASHPID"; exec cat)`, "bash"];

const chattyScene = shared(async (use) => {
  const fixture = use(
    await scene({ "functions/chatty.js": source(CHATTY) }, { through: THROUGH_CAT }),
  );
  const { host, peer } = fixture;
  const reader = Number((await host.logged({ message: /^reader / })).message.split(" ")[1]);
  const stall = () => {
    Deno.kill(reader, "SIGSTOP");
    return { [Symbol.dispose]: () => Deno.kill(reader, "SIGCONT") };
  };
  const chat = async (calls) => {
    for (let call = 0; call < calls; call++) {
      assert.equal((await peer.call("chatty")).text, "served");
    }
  };
  return { ...fixture, stall, chat };
});

Deno.test("a host whose stdout is not being read serves on, and later says how many lines it dropped", async () => {
  const { chat, host, stall } = await chattyScene();
  {
    using _stalled = stall();
    await chat(CALLS);
    const response = await fetch(`${await host.admin()}/readyz`);
    assert.equal((await response.json()).status, "ready");
  }
  const { lines } = await host.logged({ event: "log_dropped" });
  const shown = host.find({ function: "chatty", message: /^x+$/ }).length;
  assert.ok(lines > 0 && shown > 0, `${lines} dropped and ${shown} shown`);
  // The host may have had a few lines of its own to drop.
  assert.ok(shown + lines <= CALLS * LINES + 100, `${lines} dropped and ${shown} shown`);
});

Deno.test("a host whose stdout is not being read can still be stopped", async () => {
  await using fixture = await chattyScene.take();
  const { chat, host, stall } = fixture;
  {
    using _stalled = stall();
    await chat(1);
    host.stop();
    await until("the host to end", () => !isAlive(host.pid));
  }
  assert.equal((await host.exited).code, 0);
});
