/** `deno task` and `npx` pass a signal on, so one Ctrl-C can arrive more than once within this. */
const ECHO = 300;

/** Aborts at the first request to stop. A second one ends the process at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  const onTerminal = [Deno.stdin, Deno.stdout, Deno.stderr].some((stream) => stream.isTerminal());
  let first = 0;
  for (const [signal, number] of [["SIGHUP", 1], ["SIGINT", 2], ["SIGTERM", 15]] as const) {
    Deno.addSignalListener(signal, () => {
      // `nohup` takes the terminal away, but its order to ignore the signal does not hold here.
      if (signal === "SIGHUP" && !onTerminal) return;
      if (stop.signal.aborted && performance.now() - first > ECHO) Deno.exit(128 + number);
      first ||= performance.now();
      stop.abort();
    });
  }
  return stop.signal;
}
