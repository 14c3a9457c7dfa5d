/** `deno task` and `npx` pass a signal on, so one Ctrl-C can arrive more than once within this. */
const ECHO = 300;

/** Aborts at the first request to stop. A second one ends the process at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  let first = 0;
  for (const [signal, number] of [["SIGHUP", 1], ["SIGINT", 2], ["SIGTERM", 15]] as const) {
    // A listener would undo `nohup`, which also takes the terminal away.
    if (signal === "SIGHUP" && !Deno.stdout.isTerminal() && !Deno.stderr.isTerminal()) continue;
    Deno.addSignalListener(signal, () => {
      if (stop.signal.aborted && performance.now() - first > ECHO) Deno.exit(128 + number);
      first ||= performance.now();
      stop.abort();
    });
  }
  return stop.signal;
}
