// V8's heap limit ignores typed arrays, so the host watches each worker's resident memory too.

const MEGABYTE = 2 ** 20;

/** Flags that make V8 collect garbage before the process as a whole reaches `limit` bytes. */
export function heapFlags(limit: number): string {
  const megabytes = limit / MEGABYTE;
  const young = Math.min(16, Math.ceil(megabytes / 32));
  const old = Math.max(16, Math.floor(megabytes - 3 * young - 16));
  const flags = [
    `--max-old-space-size=${old}`,
    `--max-semi-space-size=${young}`,
    // Most of a worker's young objects are dead, and waking more threads costs more than it saves.
    "--no-parallel-scavenge",
    // While V8 collects in the background, some 300 MB of dead buffers can pile up.
    ...megabytes <= 512
      ? ["--no-incremental-marking", "--no-concurrent-array-buffer-sweeping"]
      : [],
  ];
  return `--v8-flags=${flags.join(",")}`;
}

/** The bytes that a process holds, or 0 if it has gone. On Linux, shared code is not counted. */
export async function residentBytes(pid: number): Promise<number> {
  try {
    if (Deno.build.os === "linux") {
      const status = Deno.readTextFileSync(`/proc/${pid}/status`);
      const sizes = [...status.matchAll(/^(?:RssAnon|VmSwap):\s+(\d+)/gm)];
      return sizes.reduce((sum, [, kilobytes]) => sum + Number(kilobytes) * 1024, 0);
    }
    const { stdout } = await new Deno.Command("ps", { args: ["-o", "rss=", "-p", `${pid}`] })
      .output();
    return Number(new TextDecoder().decode(stdout)) * 1024;
  } catch {
    return 0;
  }
}
