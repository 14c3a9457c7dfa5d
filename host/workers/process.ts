import { join } from "node:path";
import process from "node:process";
import { getLogger } from "@logtape/logtape";
import type { Overlay } from "../contract/frames.ts";
import { Link } from "../contract/link.ts";
import { pause } from "../contract/waiting.ts";
import { heapFlags } from "./memory.ts";
import { Output } from "./output.ts";
import { permissionFlags, type Sandbox } from "./permissions.ts";
import type { Reaper } from "./reaper.ts";

/** One version of one function, and all that it takes to run it. */
export interface Program {
  name: string;
  /** Relative to `root`. */
  file: string;
  url: string;
  /** The project's folder, which is the worker's working directory. */
  root: string;
  sandbox: Sandbox;
  /** Asked at each start, since the files may have changed since this version was read. */
  locate(): { flags: string[]; overlay?: Overlay };
}

export interface Exit {
  /** Such as "exited with code 3". */
  how: string;
  outOfMemory: boolean;
  /** The start of its stderr. */
  complaint: string;
}

const RUNTIME = import.meta.resolve("../runtime/main.ts");

/** A `deno run` child, its socket and its output. */
export class WorkerProcess {
  readonly pid: number;
  /** Undefined if the process ended before it connected. */
  readonly link: Promise<Link | undefined>;
  /** Resolves when the process and anything that it started have ended. */
  readonly exit: Promise<Exit>;
  #socket?: Deno.Conn;
  #running = true;

  constructor(program: Program, flags: string[], memory: number, reaper: Reaper) {
    const path = join(reaper.folder, crypto.randomUUID().slice(-12));
    const listener = Deno.listen({ transport: "unix", path });
    const stopListening = (): void => {
      listener[Symbol.dispose]();
      Deno.remove(path).catch(() => {});
    };
    let child: Deno.ChildProcess;
    try {
      child = new Deno.Command(Deno.execPath(), {
        args: [
          ...["run", "--quiet", "--no-prompt", heapFlags(memory), ...flags],
          ...[...permissionFlags(program.sandbox, path), RUNTIME, path],
        ],
        cwd: program.root,
        clearEnv: true,
        env: { ...program.sandbox.denoVariables, ...program.sandbox.variables },
        // A process group of its own: Ctrl-C passes it by, and one signal ends its children too.
        detached: true,
        ...{ stdin: "null", stdout: "piped", stderr: "piped" },
      }).spawn();
    } catch (error) {
      stopListening();
      throw error;
    }
    this.pid = child.pid;
    reaper.add(child.pid);

    this.link = Promise.race([listener.accept(), child.status.then(() => undefined)])
      .then((socket) => socket && new Link(this.#socket = socket, process.nextTick))
      .finally(stopListening);

    const log = getLogger(["warren", "function"]).with({ function: program.name });
    const output = new Output(log, program.name);
    const printed = Promise.allSettled([
      output.read(child.stdout, "info"),
      output.read(child.stderr, "warn"),
    ]);
    this.exit = child.status.then(async ({ code, signal }) => {
      this.kill();
      this.#running = false;
      reaper.remove(child.pid);
      // A child that left the process group can keep the pipes open.
      const waited = new AbortController();
      await Promise.race([printed, pause(500, waited.signal)]);
      waited.abort();
      const how = signal ? `was ended by ${signal}` : `exited with code ${code}`;
      return { how, outOfMemory: output.outOfMemory, complaint: output.complaint.trim() };
    });
  }

  kill(): void {
    try {
      if (this.#running) Deno.kill(-this.pid, "SIGKILL");
    } catch {
      // The whole group has gone already.
    }
  }

  /** Call when all has been read from the link. */
  release(): void {
    this.#socket?.[Symbol.dispose]();
  }
}
