// A worker in an endless loop cannot notice that its host was killed. So one small shell, in a
// session of its own, reads the workers' ids from the host and kills them when that pipe closes.

import { join } from "node:path";
import { utf8 } from "../message/bytes.ts";

const SCRIPT = `
trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -KILL -"$group"; done 2>/dev/null
rm -rf "$0"
`;

export class Reaper {
  /** A private folder for sockets. The shell deletes it when the host ends. */
  readonly #folder = Deno.makeTempDirSync({ prefix: "warren-" });
  readonly #groups = new Set<number>();
  readonly #shell: Deno.ChildProcess;
  readonly #pipe: WritableStreamDefaultWriter<Uint8Array>;

  constructor() {
    this.#shell = new Deno.Command("/bin/sh", {
      args: ["-c", SCRIPT, this.#folder],
      clearEnv: true,
      env: { PATH: "/usr/bin:/bin" },
      detached: true,
      stdin: "piped",
      stdout: "null",
      stderr: "null",
    }).spawn();
    this.#pipe = this.#shell.stdin.getWriter();
  }

  socketPath(): string {
    // Cleaners of temporary files remove a folder that has not changed for some days.
    Deno.mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    if (Deno.lstatSync(this.#folder).uid !== Deno.uid()) {
      throw new Error(`${this.#folder} now belongs to another user`);
    }
    return join(this.#folder, crypto.randomUUID().slice(-12));
  }

  /** `pid` leads a process group. */
  add(pid: number): void {
    this.#groups.add(pid);
    this.#sendGroups();
  }

  remove(pid: number): void {
    this.#groups.delete(pid);
    this.#sendGroups();
  }

  /** Kills whatever is left. */
  async close(): Promise<void> {
    await this.#pipe.close().catch(() => {});
    await this.#shell.status;
  }

  #sendGroups(): void {
    this.#pipe.write(utf8(`${[...this.#groups].join(" ")}\n`)).catch(() => {});
  }
}
