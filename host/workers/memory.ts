// V8's heap limit ignores typed arrays, so the host watches each worker's resident memory too.

import { sleep } from "../async/sleep.ts";
import { COLLECTOR } from "../ipc/protocol.ts";
import { readable } from "../message/bytes.ts";

const MEGABYTE = 2 ** 20;

/** Flags that make V8 collect garbage before the process as a whole reaches `limit` bytes. */
export function heapFlags(limit: number): string {
  const megabytes = limit / MEGABYTE;
  const young = Math.min(16, Math.ceil(megabytes / 32));
  const old = Math.max(16, Math.floor(megabytes - 3 * young - 16));
  const flags = [
    `--max-old-space-size=${old}`,
    `--max-semi-space-size=${young}`,
    `--expose-gc-as=${COLLECTOR}`,
    // Most of a worker's young objects are dead, and waking more threads costs more than it saves.
    "--no-parallel-scavenge",
    // After one collection in mid-burst, V8 may make every later call's objects old from the start.
    "--no-allocation-site-pretenuring",
    // While V8 collects in the background, some 300 MB of dead buffers can pile up.
    ...megabytes <= 512
      ? ["--no-incremental-marking", "--no-concurrent-array-buffer-sweeping"]
      : [],
  ];
  return `--v8-flags=${flags.join(",")}`;
}

/** The bytes that a process holds, or 0 if it has gone. On Linux, shared code is not counted. */
export const residentBytes: (pid: number) => Promise<number> = Deno.build.os === "linux"
  ? residentBytesByProc
  : residentBytesByPs;

function residentBytesByProc(pid: number): Promise<number> {
  try {
    const status = Deno.readTextFileSync(`/proc/${pid}/status`);
    const sizes = [...status.matchAll(/^(?:RssAnon|VmSwap):\s+(\d+)/gm)];
    return Promise.resolve(sizes.reduce((sum, [, kilobytes]) => sum + Number(kilobytes) * 1024, 0));
  } catch {
    return Promise.resolve(0);
  }
}

/** How long a run of `ps` waits for more processes to read, in milliseconds. */
const PS_INTERVAL = 50;

/** The run of `ps` that has not started yet. */
let nextRun: { pids: Set<number>; sizes: Promise<Map<number, number>> } | undefined;

/** Where there is no /proc. All who ask within one interval share one run of `ps`. */
export async function residentBytesByPs(pid: number): Promise<number> {
  if (!nextRun) {
    const pids = new Set<number>();
    const sizes = sleep(PS_INTERVAL).then(() => {
      nextRun = undefined;
      return runPs(pids).catch(() => new Map());
    });
    nextRun = { pids, sizes };
  }
  nextRun.pids.add(pid);
  return (await nextRun.sizes).get(pid) ?? 0;
}

async function runPs(pids: Set<number>): Promise<Map<number, number>> {
  const args = ["-o", "pid=", "-o", "rss=", "-p", [...pids].join()];
  const { stdout } = await new Deno.Command("ps", { args }).output();
  const rows = [...readable(stdout).matchAll(/(\d+) +(\d+)/g)];
  return new Map(rows.map(([, pid, kilobytes]) => [Number(pid), Number(kilobytes) * 1024]));
}
