// Wires a test host together. All that decides a message's fate is a real host's code.

import { CallError } from "../api/call_error.ts";
import type { Target } from "../api/message.ts";
import { requireDuration } from "../api/units.ts";
import { unlessAborted } from "../async/abort.ts";
import type { Caller } from "../broker/rpc/caller.ts";
import { targetOf } from "../broker/topology/names.ts";
import { topologyOf } from "../broker/topology/topology.ts";
import { clientOf } from "../client/client.ts";
import type { Settings } from "../config/settings.ts";
import { scopeOf } from "../dispatch/scope.ts";
import type { Host } from "../dispatch/version.ts";
import { WaitGraph } from "../dispatch/wait_graph.ts";
import type { LogRecord } from "../log/record.ts";
import { HEADER } from "../message/header_names.ts";
import { requireName } from "../message/notification.ts";
import { refuseUnknown } from "../message/outgoing.ts";
import { isRecord } from "../message/table.ts";
import { Admission } from "../web/admission.ts";
import { forward, type Reach } from "../web/forward.ts";
import { errorResponse } from "../web/responses.ts";
import { routerFor } from "../web/router.ts";
import { NoSuchRun, readRun } from "../workflow/browse.ts";
import { Runs } from "../workflow/runs.ts";
import { decoded } from "../workflow/view.ts";
import type { TestHost, TestHostOptions } from "./api.ts";
import { MemoryBroker, type Queue } from "./broker.ts";
import { callerOn } from "./caller.ts";
import { Clock } from "./clock.ts";
import { deploy, type Deployed } from "./deploy.ts";
import { Driver } from "./driver.ts";
import { type Loaded, loadFolder } from "./load.ts";
import { memoryStore } from "./store.ts";

const NAME = "test-000000000000";

/** Those of `warren/client`. */
const CLIENT_LIMITS = { defaultTimeout: 30_000, maxBody: 16 * 2 ** 20 };

export async function startHost(folder: string, options: TestHostOptions): Promise<TestHost> {
  refuseUnknown(options, ["calls", "now", "maxMessages"], "testHost has no option");
  const { calls = {}, now = Date.now(), maxMessages = 10_000 } = options;
  if (!isRecord(calls)) {
    throw new TypeError("calls must be a plain object, as in { bank: (input) => ... }");
  }
  // `new Date(null)` is a date too, in 1970.
  const isTime = now instanceof Date || ["string", "number"].includes(typeof now);
  const start = isTime ? new Date(now).getTime() : NaN;
  if (Number.isNaN(start)) throw new RangeError(`now must be a date; got ${now}`);
  if (!(maxMessages >= 1)) {
    throw new RangeError(`maxMessages must be 1 or more; got ${maxMessages}`);
  }
  const functions = await loadFolder(folder, calls);
  return faceOf(assemble(functions, new Clock(start), maxMessages));
}

interface Parts {
  functions: Settings[];
  host: Host;
  broker: MemoryBroker;
  clock: Clock;
  driver: Driver;
  logs: LogRecord[];
}

function assemble(loaded: Loaded[], clock: Clock, maxMessages: number): Parts {
  const functions = loaded.map(({ settings }) => settings);
  const hasRuns = functions.some(({ workflow }) => workflow);
  const driver = new Driver(clock, maxMessages, () => {
    if (hasRuns) host.runs.access.use((journal) => journal.removeExpired(clock.now));
  });
  const broker = new MemoryBroker(clock, driver.signal);
  const connection = broker.connect("host");
  const store = memoryStore(driver);
  const callees = new Map<Queue, Deployed>();
  // The rest of a `Host` is for starting workers and declaring queues.
  const host: Host = {
    name: NAME,
    broker: connection,
    caller: callerOn(connection, clock, driver.signal) as Caller,
    store,
    runs: new Runs(store.journal),
    showErrors: true,
    waits: new WaitGraph(),
    calleesOf: (publication) =>
      broker.route(publication.target, publication).flatMap((queue) => callees.get(queue) ?? []),
    resolve: (target) => Promise.resolve(resolve(functions, target)),
  } satisfies Partial<Host> as unknown as Host;

  const logs: LogRecord[] = [];
  const shared = { host, session: connection.current, clock, driver, logs };
  for (const { file, settings, module, isOutside } of loaded) {
    const topology = topologyOf(settings, NAME);
    const deployed = module && deploy({ file, settings, module }, topology, shared);
    let unread = 0;
    const queue: Queue = {
      topology,
      isOutside,
      deliver: deployed?.deliver ?? (() => unread++),
      backlog: () => deployed?.version.stats.inFlight ?? unread,
    };
    broker.declare(queue);
    if (deployed && !isOutside) callees.set(queue, deployed);
  }
  return { functions, host, broker, clock, driver, logs };
}

function resolve(functions: Settings[], target: Target): Target {
  const settings = functions.find(({ name }) => name === target);
  return settings ? targetOf(settings) : target;
}

/** What the test holds. */
function faceOf({ functions, host, broker, clock, driver, logs }: Parts): TestHost {
  const connection = broker.connect("test");
  const caller = callerOn(connection, clock, driver.signal, (reply) => driver.awaitingReply(reply));
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    closing ??= (async () => {
      clock.asHost(() => driver.stop());
      await host.store.close();
      clock[Symbol.dispose]();
    })();
  const client = clientOf(caller, CLIENT_LIMITS, close);
  const gateway = gatewayOf(
    functions,
    { ...host, broker: connection, caller: caller as Caller },
    driver,
  );

  const workflowNamed = (name: string): Settings => {
    const settings = functions.find((one) => one.name === name) ??
      functions.find(({ queue }) => queue.name === name);
    if (settings?.workflow) return settings;
    throw new CallError("unroutable", `There is no workflow "${name}"`);
  };
  const control = (name: string, id: unknown, what: "cancel" | "retry"): Promise<void> =>
    driver.operate(async () => {
      const headers = { [HEADER.run]: requireName("A run's id", id), [HEADER.control]: what };
      await client.call(targetOf(workflowNamed(name)), undefined, { headers });
    });

  return {
    call: (target, ...rest) =>
      driver.operate(() => client.call(resolve(functions, target), ...rest)),
    send: (target, ...rest) =>
      driver.operate(() => client.send(resolve(functions, target), ...rest)),
    notify: (target, ...rest) =>
      driver.operate(() => client.notify(resolve(functions, target), ...rest)),
    async *stream(target, ...rest) {
      const values = client.stream(resolve(functions, target), ...rest);
      try {
        for (let next; !(next = await driver.operate(() => values.next())).done;) {
          yield next.value as never;
        }
      } finally {
        if (!driver.signal.aborted) await driver.operate(() => values.return());
      }
    },
    fetch: (url, init) =>
      driver.operate(async () => {
        const whole = url instanceof Request ? url : new URL(url, "http://localhost");
        const request = new Request(whole, init);
        request.signal.throwIfAborted();
        return await unlessAborted(Promise.resolve(gateway(request)), request.signal);
      }),
    advance: async (duration) =>
      await driver.operate(() => Promise.resolve(), requireDuration("advance", duration)),
    run: (name, given) =>
      driver.operate(async () => {
        const id = requireName("A run's id", given);
        const run = { scope: scopeOf(connection.current, workflowNamed(name).queue.name), id };
        return await host.runs.access.use((journal) => readRun(journal, run, decoded))
          .catch((error) => error instanceof NoSuchRun ? undefined : Promise.reject(error));
      }),
    cancel: (name, id) => control(name, id, "cancel"),
    retry: (name, id) => control(name, id, "retry"),
    get now() {
      return clock.now;
    },
    published: broker.published,
    deadLetters: broker.deadLetters,
    logs,
    close,
    [Symbol.asyncDispose]: close,
  };
}

function gatewayOf(
  functions: Settings[],
  host: Reach,
  { signal }: Driver,
): ReturnType<typeof routerFor> {
  const admission = new Admission(Infinity);
  return routerFor(functions.filter(({ http }) => http), async (request, match) => {
    using seat = admission.admit();
    return await forward(host, { request, ...match, seat, signal }).catch((error) => {
      if (error instanceof CallError) return errorResponse(error);
      throw error;
    });
  });
}
