// One function's name: the latest reading of its files, and the last good version, which serves.

import { relative } from "node:path";
import { getLogger, type Logger } from "@logtape/logtape";
import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import { replyText } from "../broker/connection/connect.ts";
import { describeBinding } from "../config/describe.ts";
import type { Settings } from "../config/settings.ts";
import type { Host } from "../dispatch/version.ts";
import { Endpoint } from "../endpoint/endpoint.ts";
import { LoadError } from "../workers/load_error.ts";
import type { Claimant } from "./conflicts.ts";
import { define, type Definition, onlyFile, type Problem, problemOf } from "./definition.ts";
import type { GroupClaim } from "./group_conflicts.ts";
import { SAVING } from "./live_project.ts";
import { perTurn } from "./per_turn.ts";
import type { Project } from "./project.ts";
import { stampOf, watchedStampOf } from "./scan.ts";
import { readSource, type Source } from "./source.ts";
import { warningsAbout } from "./warnings.ts";

type Latest =
  | { kind: "loading"; done: Promise<void> }
  /** It waits to be deployed, perhaps because another function has its queue. */
  | { kind: "loaded"; definition: Definition }
  | { kind: "deploying"; definition: Definition }
  | { kind: "deployed" }
  | { kind: "failed"; retryAt: number };

/** A stamp from earlier in the turn is safe: it is still taken before the file is read. */
const stampNow = perTurn(watchedStampOf);

export class Deployment implements Claimant {
  readonly name: string;
  paths: readonly string[] = [];
  /** Why the latest version does not serve. */
  problem?: Problem;
  serving?: { definition: Definition; endpoint: Endpoint };
  readonly #host: Host;
  readonly #log: Logger;
  #project!: Project;
  #latest: Latest = { kind: "failed", retryAt: Infinity };
  #stamps = new Map<string, string>();
  #failures = 0;
  #deploying = Promise.resolve();
  /** The first attempt to consume, while it lasts. Until then, the function's queue may not exist. */
  #firstStart?: Promise<unknown>;

  constructor(host: Host, name: string) {
    this.#host = host;
    this.name = name;
    this.#log = getLogger(["warren", "registry"]).with({ function: name });
  }

  /** Relative to the project. */
  get file(): string {
    return relative(this.#project.root, this.paths[0]);
  }

  get watched(): Iterable<string> {
    return this.#stamps.keys();
  }

  /** The version that is ready to be deployed. */
  get candidate(): Definition | undefined {
    return this.#latest.kind === "loaded" ? this.#latest.definition : undefined;
  }

  /** The settings of the version that serves, or is about to. */
  get settings(): Settings | undefined {
    return ("definition" in this.#latest ? this.#latest : this.serving)?.definition.settings;
  }

  get wanted(): Settings | undefined {
    return this.candidate?.settings;
  }

  get granted(): Settings | undefined {
    return this.candidate ? this.serving?.definition.settings : this.settings;
  }

  get groupClaim(): GroupClaim {
    const [latest, serving] = [this.#latest, this.serving?.definition];
    if (latest.kind === "deployed") return { latest: serving, serving };
    return { latest: "definition" in latest ? latest.definition : undefined, serving };
  }

  get dueForRetry(): boolean {
    return this.#latest.kind === "failed" && this.#latest.retryAt <= performance.now();
  }

  isStale(project: Project, paths: readonly string[], stamps: Map<string, string>): boolean {
    return project !== this.#project || paths.join() !== this.paths.join() ||
      [...this.#stamps].some(([path, stamp]) => (stamps.get(path) ?? stamp) !== stamp);
  }

  /** Whether the function's queue is known, so that `settled` has nothing to wait for. */
  get isKnown(): boolean {
    return !!this.serving && !this.#firstStart;
  }

  /** Resolves when this function's queue is known, or cannot be. */
  async settled(): Promise<void> {
    while (!this.serving && this.#latest.kind === "loading") await this.#latest.done;
    if (!this.serving) await this.#deploying;
    await this.#firstStart;
  }

  /** Reads and loads the files. A later call makes this one's result void. Never rejects. */
  load(project: Project = this.#project, paths: readonly string[] = this.paths): Promise<void> {
    [this.#project, this.paths] = [project, paths];
    const stamps = this.#stamps = new Map(paths.map((path) => [path, stampOf(path)]));
    const watch = (paths: string[]): void => {
      for (const path of paths) stamps.set(path, stamps.get(path) ?? stampNow(path));
    };
    const readFiles = (): Promise<Source> =>
      readSource(project, this.name, onlyFile(project, this.name, paths), watch);
    const read = async (): Promise<Latest> => {
      let source = await readFiles();
      await this.#deploying;
      const last = this.serving?.definition;
      // A save often starts by emptying or removing the file. A `_warren.ts` that was read just
      // then would leave the function without its middleware.
      if (last?.filled.some((path) => !source.filled.includes(path))) {
        await sleep(SAVING);
        source = await readFiles();
      }
      if (last?.fingerprint !== source.fingerprint) {
        const definition = await define(this.#host.launcher, source);
        requireJournal(definition.settings, this.#host.store);
        return { kind: "loaded", definition };
      }
      last.program.locate = source.program.locate;
      return { kind: "deployed" };
    };
    const done: Promise<void> = read().then((latest) => {
      if (this.#latest !== loading) return;
      this.#latest = latest;
      if (latest.kind === "deployed" && this.problem) this.#announce("Serving");
    }, (error) => void (this.#latest === loading && this.#fail(error)));
    const loading: Latest = this.#latest = { kind: "loading", done };
    return done;
  }

  /** Puts the candidate into service. Never rejects. */
  deploy(definition: Definition): Promise<void> {
    const deploying: Latest = this.#latest = { kind: "deploying", definition };
    return this.#deploying = this.#deploying.then(async () => {
      const { program, settings } = definition;
      const before = this.serving;
      await before?.endpoint.swap(program, settings);
      const endpoint = before?.endpoint ?? new Endpoint(this.#host, program, settings);
      if (!before) this.#firstStart = endpoint.started().then(() => this.#firstStart = undefined);
      this.serving = { definition, endpoint };
      if (this.#latest === deploying) this.#latest = { kind: "deployed" };
      this.problem = undefined;
      for (const cause of warningsAbout(settings)) this.#log.warn("{cause}", { cause });
      await endpoint.started();
      if (["serving", "tripped", "standby"].includes(endpoint.state.kind)) {
        this.#announce(before ? "Reloaded" : "Serving");
      }
    }).catch((error) => {
      if (this.#latest !== deploying) return;
      this.#fail(error instanceof LoadError ? error : new LoadError(replyText(error)));
    });
  }

  /** Says why the latest version does not serve, unless that has been said. */
  complain(error: unknown): Problem {
    const problem = problemOf(this.#project, this.paths[0], error);
    if (problem.message !== this.problem?.message) {
      const outcome = this.serving ? "The last good version keeps serving" : "Not serving";
      this.#log.error("{outcome}. {cause}", {
        event: "load_failed",
        outcome,
        cause: problem.message,
        stack: problem.stack,
      });
    }
    return this.problem = problem;
  }

  /** Stops consuming and finishes what has started. The queue and its bindings stay. */
  async stop(): Promise<void> {
    this.#latest = { kind: "failed", retryAt: Infinity };
    await Promise.all([this.serving?.endpoint.stop(), this.#deploying]);
    // A first deployment that was under way has only now made its endpoint.
    await this.serving?.endpoint.stop();
  }

  #fail(error: unknown): void {
    const wait = this.complain(error).passing
      ? backoffDelay(3 + this.#failures++, { longest: 60_000 })
      : Infinity;
    this.#latest = { kind: "failed", retryAt: performance.now() + wait };
  }

  #announce(verb: "Serving" | "Reloaded"): void {
    this.problem = undefined;
    this.#failures = 0;
    const binding = describeBinding(this.serving!.definition.settings);
    this.#log.info("{verb} {binding}", { event: verb.toLowerCase(), verb, binding });
  }
}

function requireJournal({ workflow }: Settings, { hasJournal }: Host["store"]): void {
  if (!workflow || hasJournal) return;
  throw new TypeError(
    "config.workflow needs SQLite or PostgreSQL as WARREN_STORE. Redis can lose or evict what it " +
      "has acknowledged, and a step that had run would then run again",
  );
}
