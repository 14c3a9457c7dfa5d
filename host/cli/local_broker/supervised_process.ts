/** A program that cannot outlive the process that started it. */
export interface Supervised {
  /** Resolves once the program has ended, for whatever reason. */
  readonly exited: Promise<void>;
  /** Signals the program and waits for it to end. Safe to call again. */
  end(signal: "TERM" | "KILL"): Promise<void>;
}

export interface TetherOptions {
  /** Receives stdout and stderr. A pipe would break if we died first. */
  logFile: string;
  /** The program's whole environment. */
  env: Record<string, string>;
  cwd: string;
  /** What the program gets when we end without stopping it. */
  orphanSignal: "TERM" | "KILL";
  /** Signal it every second until it ends, rather than once. */
  repeatSignal?: boolean;
}

const GRACE_SECONDS = 20;

// The shell's stdin is a pipe that only we can write to. The kernel closes it however we end,
// SIGKILL included, so a blocked `read` notices at no cost. The last line sweeps up the watcher:
// the process group is the shell's own and holds nothing that it did not start.
const SUPERVISOR = `
log=$1 orphan_signal=$2 pause=$3
shift 3
exec 3<&0 >"$log" 2>&1
"$@" </dev/null 3<&- &
program=$!
{
  read -r signal <&3
  waited=0
  while [ "$waited" -lt ${GRACE_SECONDS} ]; do
    kill -s "\${signal:-$orphan_signal}" "$program"
    sleep "$pause"
    waited=$((waited + pause))
  done
  kill -s KILL "$program"
} &
wait "$program"
kill -s KILL -- "-$$"
`;

/** Starts `command` in a session of its own, out of reach of the terminal's Ctrl-C. */
export function supervise(command: string[], options: TetherOptions): Supervised {
  const pause = options.repeatSignal ? 1 : GRACE_SECONDS;
  const settings = [options.logFile, options.orphanSignal, String(pause)];
  const supervisor = new Deno.Command("/bin/sh", {
    args: ["-c", SUPERVISOR, "warren-supervisor", ...settings, ...command],
    cwd: options.cwd,
    env: options.env,
    clearEnv: true,
    detached: true,
    stdin: "piped",
    stdout: "null",
    stderr: "null",
  }).spawn();
  const lifeline = supervisor.stdin.getWriter();
  const exited = supervisor.status.then(() => lifeline.close().catch(() => {}));
  return {
    exited,
    async end(signal: "TERM" | "KILL"): Promise<void> {
      // The write fails only if the program has ended already.
      await lifeline.write(new TextEncoder().encode(`${signal}\n`)).catch(() => {});
      await exited;
    },
  };
}
