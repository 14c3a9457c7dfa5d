import { setTimeout as delay } from "node:timers/promises";
import type { Supervised } from "./supervised_process.ts";

const EXCERPT_LINES = 12;

export interface Startup {
  name: string;
  logFile: string;
  isReady(): boolean | Promise<boolean>;
  seconds: number;
  signal?: AbortSignal;
}

/** Waits for a program to serve. If it does not, ends it and quotes its log. */
export async function untilReady(program: Supervised, startup: Startup): Promise<void> {
  const deadline = Date.now() + startup.seconds * 1000;
  let hasExited = false;
  program.exited.then(() => hasExited = true);
  try {
    while (!await startup.isReady()) {
      startup.signal?.throwIfAborted();
      if (hasExited) throw await failure(startup, "ended while starting");
      if (Date.now() > deadline) {
        throw await failure(startup, `did not start within ${startup.seconds} s`);
      }
      await delay(50);
    }
  } catch (error) {
    await program.end("TERM");
    throw error;
  }
}

async function failure({ name, logFile }: Startup, what: string): Promise<Error> {
  const log = await Deno.readTextFile(logFile).catch(() => "");
  const lines = log.split("\n").filter((line) => line.trim() !== "");
  // Erlang states the cause first, and follows it with pages of crash reports.
  const cause = lines.findIndex((line) => /\berror\b|BOOT FAILED/i.test(line));
  const excerpt = cause === -1 ? lines.slice(-EXCERPT_LINES) : lines.slice(cause);
  const quoted = excerpt.slice(0, EXCERPT_LINES).map((line) => `  ${line.slice(0, 300)}`);
  return new Error([`${name} ${what}. From ${logFile}:`, ...quoted].join("\n"));
}
