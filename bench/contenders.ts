import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Config } from "../host/mod.ts";
import { type Running, startProcess } from "./processes.ts";

export interface Task {
  url: string;
  queue: string;
  prefetch: number;
  work: "echo" | "compute";
  /** For the peers that need them: a queue to call, a PostgreSQL URL, and the number of cores. */
  next?: string;
  database?: string;
  cores?: number;
}

export interface Contender {
  name: string;
  /** It expects NestJS's wrapper around each body. */
  wrapped?: boolean;
  start(task: Task): Promise<Running>;
}

const PEERS = fileURLToPath(new URL("peers", import.meta.url));

/** The checkout whose host is started. */
let checkout = fileURLToPath(new URL("..", import.meta.url));

/** Runs `work` with the host of another checkout in place of this one's. */
export async function withCheckout<Result>(
  other: string,
  work: () => Promise<Result>,
): Promise<Result> {
  const own = checkout;
  checkout = other;
  return await work().finally(() => checkout = own);
}

export async function installPeers(): Promise<void> {
  const npm = new Deno.Command("npm", { args: ["ci", "--ignore-scripts", "--silent"], cwd: PEERS });
  if (!(await npm.spawn().status).success) throw new Error("npm could not install the peers");
}

export function peer(name: string, file: string, runtime: string[] = ["node"]): Contender {
  return {
    name,
    start: (task) => startProcess([...runtime, file, JSON.stringify(task)], { cwd: PEERS }),
  };
}

const DENO = [Deno.execPath(), "run", "-A", "--no-config", "--node-modules-dir=manual"];

export const BASELINE: Contender = peer("amqplib by hand", "amqplib.js");
export const BASELINE_ON_DENO: Contender = peer("amqplib by hand, on Deno", "amqplib.js", DENO);
export const BARE_CHILD: Contender = peer(
  "amqplib and a bare child process",
  "child_process.js",
  DENO,
);
export const NESTJS: Contender = { ...peer("NestJS", "nestjs.js"), wrapped: true };
export const RASCAL: Contender = peer("Rascal", "rascal.js");
export const RABBITMQ_CLIENT: Contender = peer("rabbitmq-client", "rabbitmq_client.js");

interface Variation {
  config?: Config;
  /** The default export, in place of the task's work. */
  handler?: string;
  env?: Record<string, string>;
  /** A module that Deno runs in the host first. */
  preload?: string;
}

export function warren(name: string = "Warren", variation: Variation = {}): Contender {
  return {
    name,
    start({ url, queue, prefetch, work }) {
      const config = { queue, concurrency: prefetch, ...variation.config };
      const handler = variation.handler ?? (work === "echo" ? "(input) => input" : "WORK.compute");
      const source = `${handler.includes("WORK") ? 'import { WORK } from "./_work.js";' : ""}
        export const config = ${JSON.stringify(config)};
        export default ${handler};`;
      const files = {
        "work.js": source,
        "_work.js": Deno.readTextFileSync(join(PEERS, "work.js")),
      };
      return startHost(url, files, variation);
    },
  };
}

/** `warren start` in a new project that has `files` as its functions. */
export async function startHost(
  url: string,
  files: Record<string, string>,
  { env, preload }: Variation = {},
): Promise<Running> {
  await using cleanup = new AsyncDisposableStack();
  const root = await Deno.makeTempDir({ prefix: "warren-bench-" });
  cleanup.defer(() => Deno.remove(root, { recursive: true }));
  Deno.mkdirSync(join(root, "functions"));
  Deno.writeTextFileSync(join(root, "deno.json"), "{}");
  for (const [name, text] of Object.entries(files)) {
    Deno.writeTextFileSync(join(root, "functions", name), text);
  }
  const flags = preload ? ["--preload", preload] : [];
  const main = join(checkout, "host", "main.ts");
  // Each checkout runs with the flags that it ships with.
  const { tasks } = JSON.parse(Deno.readTextFileSync(join(checkout, "deno.json")));
  const own = String(tasks.warren).split(" ").filter((word) => word.startsWith("-"));
  const command = [Deno.execPath(), "run", ...own, ...flags, main, "start"];
  const settings = { AMQP_URL: url, WARREN_ADMIN_PORT: "0", WARREN_STORE: "", ...env };
  const { pid } = cleanup.use(await startProcess(command, { cwd: root, env: settings }));
  const owned = cleanup.move();
  return { pid, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
