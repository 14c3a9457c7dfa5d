// The process that owns the shared broker. No test file can: Deno closes a file's pipes when the
// file is done, while others still need the broker. Prints one line of JSON, then waits for the
// test process, whose pid is its argument, to end.

import { setTimeout as delay } from "node:timers/promises";
import { LOOPBACK, startContainer } from "../../host/cli/local_broker/mod.ts";
import { tempFolder } from "./broker_folder.js";
import { managementApi } from "./broker_management.js";
import { nodeGroup } from "./broker_nodes.js";
import { freePort } from "./free_port.js";

const [testPid, kind] = Deno.args;
const [port, managementPort] = [freePort(), freePort()];

async function inContainer(cleanup) {
  const folder = cleanup.use(await tempFolder()).path;
  const container = await startContainer({ folder, port, managementPort });
  cleanup.defer(container.remove);
  cleanup.defer(container.stop);
}

async function asNode(cleanup) {
  await cleanup.use(await nodeGroup()).add("shared@localhost", {
    port,
    plugins: ["rabbitmq_management"],
    config: [
      `management.tcp.ip = ${LOOPBACK}`,
      `management.tcp.port = ${managementPort}`,
      "collect_statistics_interval = 500",
    ],
  }).start();
}

await using cleanup = new AsyncDisposableStack();
try {
  await (kind === "container" ? inContainer : asNode)(cleanup);
  const { rabbitmq_version } = await managementApi(managementPort)("GET", "/overview");
  console.log(JSON.stringify({ port, managementPort, major: parseInt(rabbitmq_version) }));
} catch (error) {
  console.log(JSON.stringify({ error: error.message }));
}
// An orphan gets a new parent at once, even if the old one lingers as a zombie.
while (Deno.ppid === Number(testPid)) await delay(100);
