// A worker: it loads one function or one group, and runs the calls that the host sends over a Unix
// socket.

import { hooksOf } from "../config/exports.ts";
import { toPortable } from "../config/portable.ts";
import { Link } from "../ipc/link.ts";
import type { Exports, FunctionLoad, Load } from "../ipc/load.ts";
import { CODECS, WORKER_METHODS } from "../ipc/methods.ts";
import { FRAME, readMethod, sendFailure, sendResult } from "../ipc/protocol.ts";
import type { Reader } from "../message/bytes.ts";
import { isRequest } from "../message/message.ts";
import { currentCall, loadAsFunction } from "./async_context.ts";
import { Calls } from "./calls.ts";
import { DebuggedTime } from "./clock.ts";
import { failureOf } from "./failure.ts";
import { HostRequests } from "./host_requests.ts";
import { loadFunction, prepare } from "./load.ts";
import { captureConsole, writeLog } from "./log.ts";
import { runOnStop } from "./on_stop.ts";
import { jsonSchemasOf } from "./schemas.ts";
import { containStrayErrors } from "./stray_errors.ts";
import { TaskQueue } from "./task_queue.ts";

// A service manager signals every process of the host at once, and the host needs this one to drain.
for (const signal of ["SIGTERM", "SIGINT"] as const) Deno.addSignalListener(signal, () => {});

const socket = await Deno.connect({ transport: "unix", path: Deno.args[0] });
const link = new Link(socket);
const requests = new HostRequests(link);
const calls = new Calls(link);
const tasks = new TaskQueue(link, calls);

captureConsole(() => currentCall()?.context);
await link.receive(Infinity, onFrame, tasks.startAll);
Deno.exit(0);

function onFrame(kind: number, id: number, payload: Reader): void {
  switch (kind) {
    case FRAME.request: {
      const method = readMethod(payload, WORKER_METHODS);
      if (method === "load") return void loadAll(CODECS.load.params.read(payload));
      const place = payload.u16();
      return tasks.add(id, place, method, CODECS[method].params.read(payload));
    }
    case FRAME.result:
    case FRAME.failure:
      return requests.onResponse(kind, id, payload);
    case FRAME.ping:
      return link.send(FRAME.pong, tasks.takeWork());
    case FRAME.abort:
      return calls.abort(id, new DOMException("The message went back to the broker", "AbortError"));
    case FRAME.exit:
      return void runOnStop(calls.functions.filter(Boolean)).then(() => Deno.exit(0));
  }
}

async function loadAll(params: Load): Promise<void> {
  tasks.memory = params.memory;
  if (params.inspected) calls.time = new DebuggedTime();
  const prepared = prepare(params);
  for (const [place, one] of params.functions.entries()) {
    try {
      await prepared;
      const isFirst = calls.functions.length === 0;
      const exports = await loadAsFunction(one.name, () => load(place, one, params));
      if (isFirst) containStrayErrors(calls, link);
      tasks.takeWork();
      sendResult(link, place, "load", exports);
    } catch (thrown) {
      sendFailure(link, place, failureOf(thrown));
    }
    // If the next function ends the process, the host must know how far it had come.
    await link.flush();
  }
}

async function load(place: number, one: FunctionLoad, { describe }: Load): Promise<Exports> {
  const module = await loadFunction(one);
  const config = toPortable(module.config);
  const schemas = describe ? jsonSchemasOf(Object(module.config)) : {};
  const { name, body, timeout, maxBody } = one;
  calls.add(place, module, {
    name,
    body,
    timeout,
    maxBody,
    isRequest: (message) => isRequest(message, module.config?.reply),
    log: writeLog,
    ask: requests.ask,
  });
  return { config, schemas, hooks: hooksOf(module) };
}
