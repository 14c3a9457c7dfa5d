import type { Logger } from "@logtape/logtape";
import type { Target } from "../api/message.ts";
import type { Broker } from "../broker/connection/broker.ts";
import type { Caller, OpenCall } from "../broker/rpc/caller.ts";
import type { Topology } from "../broker/topology/topology.ts";
import type { ExchangeSpec, Settings } from "../config/settings.ts";
import type { Content, Publication } from "../message/message.ts";
import type { StoreSession } from "../store/store_session.ts";
import type { Groups } from "../workers/group.ts";
import type { Launcher } from "../workers/launcher.ts";
import type { Pool } from "../workers/pool.ts";
import type { Runs } from "../workflow/runs.ts";
import type { Stats } from "./stats.ts";
import type { WaitGraph } from "./wait_graph.ts";

/** What all functions of one running host share. */
export interface Host {
  /** The machine's name, and twelve digits for this run. */
  name: string;
  broker: Broker;
  caller: Caller;
  launcher: Launcher;
  groups: Groups;
  store: StoreSession;
  runs: Runs;
  /** Callers may see the text of unexpected errors. */
  showErrors: boolean;
  waits: WaitGraph;
  /** The functions of this host that a message would reach. Its target has been resolved. */
  calleesOf(publication: Publication): Callee[];
  /** Turns a function's name into its queue. Rejects if that function's queue is not known yet. */
  resolve(target: Target): Promise<Target>;
  /** The exchanges that the project's functions bind to, as their configs describe them. */
  exchanges(): ExchangeSpec[];
  /** Removes the bindings of a replaced version, except those that some host still needs. */
  releaseBindings(replaced: Settings): Promise<void>;
}

/** A function, as the others on its host see it. */
export interface Callee {
  readonly version: Version;
  /** A `Route` that serves the call in this host if it can. `caller` is a function's queue. */
  call(call: OpenCall, caller: string): Promise<Content | undefined>;
}

/** One version of a function, as it serves on one host. */
export interface Version {
  host: Host;
  file: string;
  settings: Settings;
  topology: Topology;
  pool: Pool;
  log: Logger;
  /**
   * Whether debug logging is on. Cached, since asking the logger for each message costs too much.
   */
  debug: boolean;
  /** Shared by all versions of the function. */
  stats: Stats;
}
