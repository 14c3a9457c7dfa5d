// Puts one function on a test host: the real dispatcher, between the broker in memory and a worker
// in this process.

import type { Logger } from "@logtape/logtape";
import type { Session } from "../broker/connection/session.ts";
import { sendTo } from "../broker/publish/send.ts";
import type { Topology } from "../broker/topology/topology.ts";
import { cronOf } from "../config/cron.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Settings } from "../config/settings.ts";
import type { Inbound } from "../dispatch/context.ts";
import { Dispatcher } from "../dispatch/dispatch.ts";
import { Reasons } from "../dispatch/reasons.ts";
import { Breaker } from "../dispatch/stages/breaker.ts";
import { RateLimiter } from "../dispatch/stages/limit.ts";
import { Stats } from "../dispatch/stats.ts";
import type { Callee, Host, Version } from "../dispatch/version.ts";
import { callLocally } from "../endpoint/local_call.ts";
import { tickOf } from "../endpoint/schedule.ts";
import { LOG_LEVELS, type LogRecord } from "../log/record.ts";
import type { Received } from "../message/message.ts";
import type { Clock } from "./clock.ts";
import type { Driver } from "./driver.ts";
import { asLogged } from "./log.ts";
import { LocalWorker } from "./worker.ts";

/** What all functions of one test host share. */
export interface Shared {
  host: Host;
  session: Session;
  clock: Clock;
  driver: Driver;
  logs: LogRecord[];
}

export interface Deployed extends Callee {
  deliver(message: Received): void;
}

export function deploy(
  { file, settings, module }: { file: string; settings: Settings; module: FunctionModule },
  topology: Topology,
  shared: Shared,
): Deployed {
  const { host, session, driver, driver: { signal } } = shared;
  const version: Version = {
    ...{ host, file, settings, topology, debug: false, stats: new Stats() },
    pool: new LocalWorker({ module, settings }, shared) as never,
    log: loggerOf(settings.name, shared),
  };
  const current = (): Version => version;
  // There is no consumer to cancel, so a message that a stage holds back waits in that stage.
  const reasons = new Reasons(() => {});
  const [breaker, limiter] = [new Breaker(reasons, current), new RateLimiter(reasons)];
  const dispatcher = new Dispatcher(current, breaker, limiter, signal);
  const dispatch = (inbound: Inbound): Promise<void> => dispatcher.dispatch(inbound, current);

  const deliver = (message: Received): void => {
    if (!driver.admits(settings.name)) return;
    const requeue = (): Promise<void> =>
      Promise.resolve(
        deliver({ ...message, body: new Uint8Array(message.body), redelivered: true }),
      );
    dispatch({ message, session, signal, stopping: signal, ack: () => {}, requeue });
  };
  if (settings.schedule) followSchedule(version, shared);
  // As on a host, a run answers through the broker.
  const scope = settings.workflow ? undefined : { stopping: signal, dispatch };
  return { version, deliver, call: (call, caller) => callLocally(scope, version, call, caller) };
}

function followSchedule(version: Version, shared: Shared): void {
  const { clock, session } = shared;
  const cron = cronOf(version.settings.schedule!);
  const setNext = (): void => {
    const tick = cron.nextRun(new Date(clock.now));
    if (!tick) return;
    clock.at(tick.getTime(), () => {
      sendTo(session, version.topology.queue.name, tickOf(tick));
      setNext();
    });
  };
  setNext();
}

/** Keeps the host's records apart from those of any other, which LogTape's global sinks would not. */
function loggerOf(name: string, { logs, driver }: Shared): Logger {
  const writerOf =
    (level: LogRecord["level"]) => (text: string, fields: LogRecord["fields"] = {}) => {
      const message = text.replace(/\{(\w+)\}/g, (_, field) => String(fields[field]));
      if (!driver.signal.aborted) logs.push(asLogged({ level, message, fields }, name));
    };
  return Object.fromEntries(LOG_LEVELS.map((level) => [level, writerOf(level)])) as never;
}
