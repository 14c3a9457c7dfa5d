// The host's two ports, with clients that connect and then do too little.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/echo.js": source("(input) => input", { http: "POST /echo", maxBody: "1KB" }),
  "functions/held.js": source(`(_, { call }) => call("gate")`, {
    http: "POST /held",
    concurrency: 1000,
  }),
  "functions/cold.js": source("() => 1"),
};

const WITH_1024_DESCRIPTORS = ["/bin/sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"];

const post = (path, length) =>
  `POST ${path} HTTP/1.1\r\nHost: a\r\nContent-Length: ${length}\r\n\r\n`;

/** Plain sockets that keep what they receive in `text`. Disposal closes them. */
function clients() {
  const all = [];
  return {
    async open(origin, text = "") {
      const socket = connect(new URL(origin).port, "127.0.0.1").on("error", () => {});
      all.push(Object.assign(socket, { text: "" }));
      socket.on("data", (data) => socket.text += data).write(text);
      await once(socket, "connect").catch(() => {});
      return socket;
    },
    [Symbol.dispose]: () => all.forEach((socket) => socket.destroy()),
  };
}

const stillOpen = (sockets) => sockets.filter(({ destroyed }) => !destroyed).length;

const limitedScene = shared(async (use) => {
  const fixture = use(await scene(FILES, { through: WITH_1024_DESCRIPTORS }));
  const { origin: gateway } = await fixture.host.logged({ event: "gateway" });
  const admin = await fixture.host.admin();
  const gate = await fixture.peer.collect("gate");
  const openGate = () =>
    Promise.all(
      gate.splice(0).map(({ properties: { replyTo, correlationId } }) =>
        fixture.peer.send(replyTo, "go", { correlationId })
      ),
    );
  const answer = (socket, pattern) =>
    until(() => `${pattern} in ${socket.text}`, () => pattern.test(socket.text));
  return { ...fixture, gateway, admin, gate, openGate, answer };
});

Deno.test("a host with 1,024 descriptors outlasts more idle and stalled connections, and serves", async () => {
  const { admin, answer, gate, gateway, host, openGate, peer } = await limitedScene();
  using sockets = clients();
  const waiting = await sockets.open(gateway, post("/held", 0));
  await until("the request to be in hand", () => gate.length === 1);
  const stalls = ["", "POST /ec", post("/echo", 9)];
  for (const [origin, most] of [[gateway, 512], [admin, 64]]) {
    const idle = await times(1200, (n) => sockets.open(origin, stalls[n % 3]));
    await host.logged({ event: "connection_limit", max: most });
    await until(`no more than ${most} to be open`, () => stillOpen(idle) <= most);
  }
  // Its worker has yet to start, which takes descriptors.
  assert.equal((await peer.call("cold")).text, "1");
  assert.equal(await (await fetch(`${gateway}/echo`, { method: "POST", body: "x" })).text(), "x");
  assert.deepEqual(await (await fetch(`${admin}/healthz`)).json(), { status: "alive" });
  await openGate();
  await answer(waiting, /^HTTP\/1.1 200.*go$/s);
  assert.deepEqual(host.find({ message: /could not accept/ }), []);
});

Deno.test("a host with 1,024 descriptors keeps connections over, to refuse what it cannot hold", async () => {
  const { answer, gate, gateway, openGate } = await limitedScene();
  using sockets = clients();
  const waiting = await times(448, () => sockets.open(gateway, post("/held", 0)));
  await until("all to be in hand", () => gate.length === 448);
  await answer(await sockets.open(gateway, post("/held", 0)), /^HTTP\/1.1 503/);
  await openGate();
  for (const socket of waiting) await answer(socket, /^HTTP\/1.1 200/);
});

concurrentTests({
  "a host with 1,024 descriptors closes a connection whose headers do not come, on either port":
    async () => {
      const { admin, gateway } = await limitedScene();
      using sockets = clients();
      const silent = await Promise.all(
        [gateway, admin].flatMap((origin) =>
          ["", "GET /"].map((text) => sockets.open(origin, text))
        ),
      );
      await until("all to be closed", () => stillOpen(silent) === 0);
      for (const { text } of silent) assert.match(text, /^HTTP\/1.1 408/);
    },
  "a host with 1,024 descriptors goes on to the next request after a body that it refused":
    async () => {
      const { answer, gateway } = await limitedScene();
      using sockets = clients();
      const chunked = "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
      const body = "x".repeat(0x80000);
      const refused = [
        post("/echo", body.length) + body,
        `${chunked}80000\r\n${body}\r\n0\r\n\r\n`,
      ];
      for (const request of refused) {
        const socket = await sockets.open(gateway, `${request}${post("/echo", 4)}next`);
        await answer(socket, /^HTTP\/1.1 413.*HTTP\/1.1 200.*next$/s);
      }
    },
  "a host with 1,024 descriptors takes the path as it was sent, and refuses what is no request":
    async () => {
      const { answer, gateway } = await limitedScene();
      using sockets = clients();
      const requests = [
        [post("//a/echo", 0), 404],
        ["POST /echo HTTP/1.1\r\nHost: a/echo?\r\n\r\n", 204],
        ["POST /echo HTTP/1.1\r\nHost: [\r\n\r\n", 400],
        ["TRACE /echo HTTP/1.1\r\nHost: a\r\n\r\n", 400],
        ["junk\r\n\r\n", 400],
      ];
      for (const [request, status] of requests) {
        await answer(await sockets.open(gateway, request), new RegExp(`^HTTP/1.1 ${status}`));
      }
    },
});

Deno.test("a host with 1,024 descriptors stops without waiting for connections that have no request", async () => {
  await using fixture = await limitedScene.take();
  const { answer, gate, gateway, host, openGate } = fixture;
  using sockets = clients();
  const waiting = await sockets.open(gateway, post("/held", 0));
  const idle = await sockets.open(gateway, post("/echo", 0));
  await answer(idle, /^HTTP\/1.1 204/);
  await until("the request to be in hand", () => gate.length === 1);
  const exited = host.stop();
  await until("the idle one to be closed", () => idle.destroyed);
  await openGate();
  await answer(waiting, /^HTTP\/1.1 200/);
  assert.equal((await exited).code, 0);
});
