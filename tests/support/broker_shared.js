import { join } from "node:path";
import { canRunContainer, findInstallation } from "../../host/cli/local_broker/mod.ts";
import { testInstallation, wantedVersion } from "./broker_version.js";

const OWNER_SCRIPT = join(import.meta.dirname, "broker_owner.js");

// Test files are isolates of one process, and its environment is the memory that they share.
// The pid keeps a child process from taking its parent's broker for its own.
const ADDRESS = `TEST_BROKER_OF_${Deno.pid}`;

let shared;

/** `{ port, managementPort, major }` of this test process's broker, started on first use. */
export function sharedBroker() {
  return shared ??= findOrStart();
}

async function findOrStart() {
  if (!Deno.env.has(ADDRESS)) {
    using lockFile = await Deno.open(OWNER_SCRIPT);
    await lockFile.lock(true);
    if (!Deno.env.has(ADDRESS)) Deno.env.set(ADDRESS, await startOwner(await prepare()));
  }
  const broker = JSON.parse(Deno.env.get(ADDRESS));
  if (broker.error) throw new Error(broker.error);
  return broker;
}

// Installing happens here because the broker's owner has no terminal to ask on.
async function prepare() {
  if (Deno.env.get("WARREN_TEST_BROKER") === "container") {
    if (await canRunContainer()) return "container";
    throw new Error("WARREN_TEST_BROKER is container, but no Docker engine answers");
  }
  if (wantedVersion === "system" && !findInstallation() && await canRunContainer()) {
    return "container";
  }
  await testInstallation();
  return "node";
}

async function startOwner(kind) {
  const owner = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", "--no-config", OWNER_SCRIPT, String(Deno.pid), kind],
    detached: true,
    stdin: "null",
    stdout: "piped",
    stderr: "null",
  }).spawn();
  let line = "";
  for await (const text of owner.stdout.pipeThrough(new TextDecoderStream())) {
    line += text;
    if (line.endsWith("\n")) break;
  }
  owner.unref();
  if (line === "") throw new Error(`${OWNER_SCRIPT} ended without starting a broker`);
  return line.trim();
}
