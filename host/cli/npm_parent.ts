// npx and `npm run` start a command through `sh -c`, and signal only that shell. Debian's dies
// without passing the signal on, and a killed npm signals nobody.

const INTERVAL = 250;

/** If npm runs this command in the foreground, sends it SIGTERM once npm or its shell has gone. */
export function stopWithNpm(): void {
  const script = Deno.env.get("npm_lifecycle_script") ?? "";
  if (!/(^|&& *)["']?warren\b[^&]*$/.test(script)) return;
  const first = launchers();
  const watch = setInterval(() => {
    if (launchers() !== first) Deno.kill(Deno.pid, "SIGTERM");
  }, INTERVAL);
  Deno.unrefTimer(watch);
  // A second signal would cut the drain short.
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => clearInterval(watch));
  }
}

/** The ids of the parent and, if that is a shell, of its parent. An orphan gets a new parent. */
function launchers(): string {
  const parent = Deno.ppid;
  try {
    const stat = Deno.readTextFileSync(`/proc/${parent}/stat`);
    return `${parent} ${/^\d+ \((?:ba|da)?sh\) \S (\d+)/.exec(stat)?.[1]}`;
  } catch {
    // macOS has no /proc, and its shell becomes the command.
    return String(parent);
  }
}
