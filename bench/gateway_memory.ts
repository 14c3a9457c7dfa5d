// deno run -A bench/gateway_memory.ts [stream] [burst]. Linux only, since it reads /proc.
//
// stream: the memory of the host, the worker and the broker while 1 GB goes to a slow HTTP reader.
// burst: the host's peak under 2,000 requests of 256 KB at once.

import { once } from "node:events";
import { get, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../host/cli/local_broker/mod.ts";
import { startBroker } from "./broker.ts";
import { startHost } from "./contenders.ts";
import { brokerPids, pssOf, workersOf } from "./processes.ts";

const MB = 2 ** 20;
/** The slow reader's pace, in bytes a millisecond. */
const PACE = 25 * MB / 1000;

const FILES = {
  "download.js": `export const config = { http: "GET /download" };
    export default async function* () {
      for (let n = 0; n < 2 ** 14; n++) yield new Uint8Array(2 ** 16).fill(n);
    }`,
  "upload.js": `export const config = { http: "POST /upload", body: "bytes" };
    export default (bytes) => bytes.length;`,
};

async function stream(origin: string, host: number, broker: number[]): Promise<void> {
  console.log("| MB read | s | host, MB PSS | worker | broker |\n| --- | --- | --- | --- | --- |");
  const [response] = await once(get(`${origin}/download`), "response");
  const start = performance.now();
  let [read, shown] = [0, 0];
  for await (const chunk of response) {
    read += chunk.length;
    const early = read / PACE - (performance.now() - start);
    if (early > 5) await sleep(early);
    if (read < shown) continue;
    shown += 128 * MB;
    const memory = [[host], workersOf(host), broker].map((pids) => pssOf(...pids));
    const row = [read / MB, (performance.now() - start) / 1000, ...memory].map(Math.round);
    console.log(`| ${row.join(" | ")} |`);
  }
}

async function burst(origin: string, host: number): Promise<void> {
  const body = new Uint8Array(256 * 1024);
  const statuses = await Promise.all(Array.from({ length: 2000 }, async () => {
    const sent = request(`${origin}/upload`, { method: "POST", agent: false }).end(body);
    const [response] = await once(sent, "response");
    await once(response.resume(), "end");
    return response.statusCode;
  }));
  const peak = Number(/^VmHWM:\s+(\d+)/m.exec(Deno.readTextFileSync(`/proc/${host}/status`))![1]);
  const counts = [...Map.groupBy(statuses, String)].map(([status, all]) =>
    `${all.length} of ${status}`
  );
  console.log(`The host's peak was ${Math.round(peak / 1024)} MB RSS, with ${counts.join(", ")}.`);
}

await using broker = await startBroker();

for (const [name, measure] of Object.entries({ stream, burst })) {
  if (Deno.args.length > 0 && !Deno.args.includes(name)) continue;
  const port = await freePort();
  await using host = await startHost(broker.url, FILES, {
    env: { WARREN_HTTP_PORT: String(port) },
  });
  await measure(`http://127.0.0.1:${port}`, host.pid, brokerPids());
}
