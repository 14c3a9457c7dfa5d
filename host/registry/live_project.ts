// Most programs save a file by emptying or removing it, and then writing it. Read in between,
// deno.json would give every function the default permissions, and `.env` no variables.

import { type Project, projectStamp, readProject } from "./project.ts";

/** A file that stays empty or missing for this many milliseconds is meant to be. */
export const SAVING = 2000;

/** The project as its files last were when none was being saved. */
export class LiveProject {
  #current: Project;
  #emptiedAt?: number;

  constructor(first: Project) {
    this.#current = first;
  }

  get current(): Project {
    return this.#current;
  }

  get hasChanged(): boolean {
    return this.#emptiedAt !== undefined || isOutdated(this.#current);
  }

  /** Reads any change. False while a file is being saved. Throws if one is not valid. */
  refresh(now: number = performance.now()): boolean {
    if (!this.hasChanged) return true;
    const next = readProject(this.#current);
    if (isOutdated(next)) return false;
    if (this.#lostContent(next) && now - (this.#emptiedAt ??= now) < SAVING) return false;
    this.#emptiedAt = undefined;
    this.#current = next;
    return true;
  }

  #lostContent({ filled }: Project): boolean {
    return this.#current.filled.some((path) => !filled.includes(path));
  }
}

function isOutdated(project: Project): boolean {
  return projectStamp(project) !== project.stamp;
}
