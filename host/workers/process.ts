import { sleep } from "../async/sleep.ts";
import { Link } from "../ipc/link.ts";
import type { Credentials } from "../log/credentials.ts";
import { utf8 } from "../message/bytes.ts";
import { type Debuggee, INSPECT_FLAGS } from "./debuggee.ts";
import { sandboxFor } from "./lineup.ts";
import { heapFlags } from "./memory.ts";
import { Output } from "./output.ts";
import { permissionFlags } from "./permission_flags.ts";
import { startingVariables } from "./permissions.ts";
import type { Loadable } from "./program.ts";
import type { Reaper } from "./reaper.ts";
import { RUNTIME, type Runtime } from "./runtime_copy.ts";

export interface Exit {
  /** Such as "exited with code 3". */
  how: string;
  outOfMemory: boolean;
  /** The start of its stderr. */
  stderr: string;
}

/** How to start a worker, besides what its functions say. */
export interface ProcessOptions {
  runtime: Runtime;
  flags: string[];
  /** The addresses that it may not reach, whatever its functions are granted. */
  closed: string[];
  debuggee?: Debuggee;
}

/** A `deno run` child, its socket and its output. */
export class WorkerProcess {
  readonly pid: number;
  /** Undefined if the process ended before it connected. */
  readonly link: Promise<Link | undefined>;
  /** Resolves when the process and anything that it started have ended. */
  readonly exit: Promise<Exit>;
  readonly credentials: Credentials;
  #socket?: Deno.Conn;
  #running = true;

  constructor(lineup: readonly Loadable[], reaper: Reaper, options: ProcessOptions) {
    const { runtime, flags, closed, debuggee } = options;
    const [{ program: { root }, settings: { memory } }] = lineup;
    const sandbox = sandboxFor(lineup, runtime.folders, closed);
    const path = reaper.socketPath();
    const listener = Deno.listen({ transport: "unix", path });
    const stopListening = (): void => {
      listener[Symbol.dispose]();
      Deno.remove(path).catch(() => {});
    };
    let child: Deno.ChildProcess;
    try {
      child = new Deno.Command(Deno.execPath(), {
        args: [
          "run",
          // With --quiet, Deno would not say where its inspector listens.
          ...debuggee ? INSPECT_FLAGS : ["--quiet"],
          "--no-prompt",
          heapFlags(memory),
          ...flags,
          ...permissionFlags(sandbox, root, path),
          // As `js`, a package.json with "type": "commonjs" would make the entry CommonJS.
          "--ext=mjs",
          "-",
          path,
          // The worker ignores these. They name it in the output of `ps`.
          ...[RUNTIME, ...lineup.map(({ program }) => program.name)],
        ],
        cwd: root,
        clearEnv: true,
        env: startingVariables(sandbox),
        // A process group of its own: Ctrl-C does not reach it, and one signal ends its children too.
        detached: true,
        stdin: "piped",
        stdout: "piped",
        stderr: "piped",
      }).spawn();
    } catch (error) {
      stopListening();
      throw error;
    }
    this.pid = child.pid;
    reaper.add(child.pid);
    // Deno looks for deno.json and package.json beside its entry file, and would find Warren's own.
    // For a program on stdin it looks in the working directory, as `deno info` does.
    const entry = utf8(`import ${JSON.stringify(runtime.url)};`);
    // The write fails if the child has ended already, and then `exit` says why.
    ReadableStream.from([entry]).pipeTo(child.stdin).catch(() => {});

    this.link = Promise.race([listener.accept(), child.status.then(() => undefined)])
      .then((socket) => socket && new Link(this.#socket = socket))
      // Accepting can fail, as for lack of file descriptors. Without a link, the start fails.
      .catch(() => undefined)
      .finally(stopListening);

    const output = new Output(lineup, debuggee);
    this.credentials = output.credentials;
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
      await Promise.race([printed, sleep(500, waited.signal)]);
      waited.abort();
      const how = signal ? `was ended by ${signal}` : `exited with code ${code}`;
      const stderr = this.credentials.mask(
        (debuggee?.withoutOwnLines(output.stderr) ?? output.stderr).trim(),
      );
      return { how, outOfMemory: output.outOfMemory, stderr };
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
