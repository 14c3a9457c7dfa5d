import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A contender's process. */
export interface Running extends AsyncDisposable {
  pid: number;
  /** Its other processes, if they are not children of that one. */
  others?: number[];
}

const READY_WITHIN = 120_000;

/** Resolves when the program prints "Ready: ". Disposal asks it to stop, and waits. */
export async function startProcess(
  [program, ...args]: string[],
  options: Deno.CommandOptions,
): Promise<Running> {
  const child = new Deno.Command(program, { ...options, args, stdin: "null", stdout: "piped" })
    .spawn();
  const stuck = setTimeout(() => child.kill("SIGKILL"), READY_WITHIN);
  const ready = Promise.withResolvers<void>();
  const output = (async (): Promise<void> => {
    let recent = "";
    for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
      recent = recent.slice(-2000) + text;
      if (recent.includes("Ready: ")) ready.resolve();
    }
    ready.reject(new Error(`${program} ended before it was ready:\n${recent}`));
  })();
  await ready.promise.finally(() => clearTimeout(stuck));
  return {
    pid: child.pid,
    async [Symbol.asyncDispose](): Promise<void> {
      child.kill("SIGTERM");
      await Promise.all([child.status, output]);
    },
  };
}

/** One contender of the processes that `start` gives. All that it puts in `parts` ends with it. */
export async function together(
  start: (parts: AsyncDisposableStack) => Promise<Running[]>,
): Promise<Running> {
  await using parts = new AsyncDisposableStack();
  const [pid, ...others] = (await start(parts)).map(({ pid }) => pid);
  const owned = parts.move();
  return { pid, others, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

export function descendantsOf(pid: number): number[] {
  return childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);
}

/** The benchmark's own RabbitMQ. */
export function brokerPids(): number[] {
  return descendantsOf(Deno.pid).filter((pid) => readProc(`${pid}/comm`).startsWith("beam"));
}

/** The microseconds of processor time that these processes have used, with children that ended. */
export function processorTimeOf(pids: number[]): number {
  const ticks = pids.flatMap((pid) =>
    readProc(`${pid}/stat`).replace(/^.*\) /s, "").split(" ").slice(11, 15).map(Number)
  );
  // Linux reports them in hundredths of a second.
  return ticks.reduce((sum, count) => sum + count, 0) * 10_000;
}

export function childrenOf(pid: number): number[] {
  return (existsSync(`/proc/${pid}`) ? [...Deno.readDirSync(`/proc/${pid}/task`)] : [])
    .flatMap(({ name }) => readProc(`${pid}/task/${name}/children`).match(/\d+/g) ?? []).map(
      Number,
    );
}

export function workersOf(pid: number): number[] {
  return childrenOf(pid).filter((child) => readProc(`${child}/cmdline`).includes("runtime/main."));
}

/** Proportional set size in MB: a process's own memory, and its share of what it shares. */
export function pssOf(...pids: number[]): number {
  const each = pids.map((pid) =>
    Number(/^Pss:\s+(\d+)/m.exec(readProc(`${pid}/smaps_rollup`))?.[1])
  );
  return each.reduce((sum, kilobytes) => sum + kilobytes / 1024, 0);
}

/** Returns a function that says what share of the processors' time a hypervisor has taken since. */
export function watchSteal(): () => number {
  const read = (): number[] => readProc("stat").split("\n")[0].split(/ +/).slice(1, 9).map(Number);
  const before = read();
  return () => {
    const spent = read().map((ticks, index) => ticks - before[index]);
    return spent[7] / spent.reduce((sum, ticks) => sum + ticks);
  };
}

export async function until(what: string, check: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 300_000; !await check(); await sleep(10)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
  }
}

function readProc(path: string): string {
  try {
    return Deno.readTextFileSync(`/proc/${path}`);
  } catch {
    return "";
  }
}
