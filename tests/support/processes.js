// Who runs, and whose child it is. Linux's /proc is quick enough to poll. Elsewhere there is `ps`.

function readOr(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

const readProc = (path) => readOr(() => Deno.readTextFileSync(`/proc/${path}`), "");

export const BY_PROC = {
  childrenOf(pid) {
    const tasks = readOr(() => [...Deno.readDirSync(`/proc/${pid}/task`)], []);
    return tasks.flatMap(({ name }) => readProc(`${pid}/task/${name}/children`).match(/\d+/g) ?? [])
      .map(Number);
  },
  isAlive: (pid) => /^State:\s+[^ZX\s]/m.test(readProc(`${pid}/status`)),
  commandOf: (pid) => readProc(`${pid}/cmdline`).replaceAll("\0", " ").trim(),
};

function ps(...args) {
  const { stdout } = new Deno.Command("ps", { args: ["-ww", ...args.map(String)] }).outputSync();
  return new TextDecoder().decode(stdout).trim();
}

export const BY_PS = {
  childrenOf: (pid) =>
    [...ps("-A", "-o", "pid=", "-o", "ppid=").matchAll(/(\d+) +(\d+)/g)]
      .filter(([, , parent]) => Number(parent) === Number(pid)).map(([, child]) => Number(child)),
  isAlive: (pid) => /^[^ZX]/.test(ps("-o", "stat=", "-p", pid)),
  commandOf: (pid) => ps("-o", "command=", "-p", pid),
};

export const IS_LINUX = Deno.build.os === "linux";

/** The options of a test that needs /proc, or a tool that only Linux has. */
export const LINUX_ONLY = { ignore: !IS_LINUX };

/** A zombie is not alive: it has ended, and only waits for its parent to notice. */
export const { childrenOf, isAlive, commandOf } = IS_LINUX ? BY_PROC : BY_PS;
