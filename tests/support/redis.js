import { join } from "node:path";
import { createClient } from "@redis/client";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";
import { supervise } from "../../host/cli/local_broker/supervised_process.ts";
import { tempFolder } from "./broker_folder.js";
import { freePort } from "./free_port.js";
import { need } from "./programs.js";
import { until } from "./wait.js";

/** A Redis of the test's own that keeps nothing on disk. WARREN_TEST_REDIS names another server. */
export async function redis({ password = "", more = [] } = {}) {
  const program = Deno.env.get("WARREN_TEST_REDIS") ?? "redis-server";
  if (program === "redis-server") await need(program);
  const [folder, port] = [await tempFolder(), freePort()];
  const url = `redis://${password && `:${encodeURIComponent(password)}@`}${LOOPBACK}:${port}`;
  const connect = () =>
    createClient({ url, socket: { reconnectStrategy: false } }).on("error", () => {}).connect();
  const ask = async (...words) => {
    const client = await connect();
    return await client.sendCommand(words).finally(() => client.destroy());
  };
  let server;
  const start = async () => {
    const flags = [
      "--bind",
      LOOPBACK,
      "--port",
      `${port}`,
      "--save",
      "",
      "--requirepass",
      password,
    ];
    server = supervise([program, ...flags, ...more], {
      ...{ logFile: join(folder.path, "log"), cwd: folder.path, orphanSignal: "KILL" },
      env: { PATH: Deno.env.get("PATH") },
    });
    await until("Redis to answer", () => ask("PING").catch(() => false));
  };
  const stop = () => server.end("KILL");
  await start();
  return {
    ...{ url, port, connect, ask, start, stop },
    async [Symbol.asyncDispose]() {
      await stop();
      await folder[Symbol.asyncDispose]();
    },
  };
}
