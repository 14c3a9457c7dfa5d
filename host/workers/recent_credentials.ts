// A worker masks a call's credentials in what that call logs. But it cannot tell whose a timer's
// error or a line written straight to stdout is, so the host masks those of all recent calls.

import type { Task } from "../ipc/task.ts";
import { credentialsIn, withoutCredentials } from "../message/http.ts";

/** What is kept for each worker: so many credentials, and so many characters of them. */
const MOST = 1024;
const ROOM = 2 ** 20;

export class RecentCredentials {
  /** The oldest first. */
  readonly #known = new Set<string>();
  #longestFirst?: string[];
  #size = 0;

  add(task: Task): void {
    for (const credential of (task.items ?? [task]).flatMap((one) => credentialsIn(one.message))) {
      if (!this.#known.delete(credential)) {
        this.#size += credential.length;
        this.#longestFirst = undefined;
      }
      this.#known.add(credential);
    }
    for (const oldest of this.#known) {
      if (this.#known.size <= MOST && this.#size <= ROOM) return;
      this.#known.delete(oldest);
      this.#size -= oldest.length;
    }
  }

  mask(text: string): string {
    this.#longestFirst ??= [...this.#known].sort((a, b) => b.length - a.length);
    return withoutCredentials(text, this.#longestFirst);
  }
}
