// Linux's own account of what runs and listens, read from /proc.

import { readdirSync, readFileSync, readlinkSync } from "node:fs";

// A process can end, or belong to someone else, at any step.
function attempt(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

/** The pids that work in or under `folder`. Unlike a parent, that still marks an orphan. */
export function processesIn(folder) {
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name))
    .filter((pid) => attempt(() => readlinkSync(`/proc/${pid}/cwd`), "").startsWith(folder))
    .map(Number);
}

/** The TCP listeners of those processes, as `{ port, isLoopback }`. */
export function listenersOf(pids) {
  const open = new Set(pids.flatMap((pid) =>
    attempt(() => readdirSync(`/proc/${pid}/fd`), [])
      .map((fd) => attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`)))
  ));
  const LISTENING = "0A";
  const LOOPBACKS = ["0100007F", "00000000000000000000000001000000"];
  return ["tcp", "tcp6"]
    .flatMap((table) => attempt(() => readFileSync(`/proc/net/${table}`, "utf8"), "").split("\n"))
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === LISTENING && open.has(`socket:[${fields[9]}]`))
    .map((fields) => fields[1].split(":"))
    .map(([host, port]) => ({ port: parseInt(port, 16), isLoopback: LOOPBACKS.includes(host) }));
}
