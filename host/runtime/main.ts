// A worker: it loads one function or one group, and runs the calls that the host sends over a Unix
// socket.

import { hooksOf } from "../config/exports.ts";
import { toPortable } from "../config/portable.ts";
import { Link } from "../ipc/link.ts";
import type { Exports, FunctionLoad, Load } from "../ipc/load.ts";
import { CODECS, type TaskMethod, WORKER_METHODS } from "../ipc/methods.ts";
import { FRAME, readMethod, sendFailure, sendResult } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import type { Reader } from "../message/bytes.ts";
import { isRequest } from "../message/message.ts";
import { currentCall, loadAsFunction } from "./async_context.ts";
import { Calls } from "./calls.ts";
import { DebuggedTime, processorTime } from "./clock.ts";
import { failureOf } from "./failure.ts";
import { collectAfterLargeFrames } from "./garbage.ts";
import { HostRequests } from "./host_requests.ts";
import { loadFunction, prepare } from "./load.ts";
import { captureConsole, writeLog } from "./log.ts";
import { runOnStop } from "./on_stop.ts";
import { jsonSchemasOf } from "./schemas.ts";
import { containStrayErrors } from "./stray_errors.ts";

/** Results are sent before the next call starts, once they have waited this many milliseconds. */
const MAX_RESULT_DELAY = 1;

// A service manager signals every process of the host at once, and the host needs this one to drain.
for (const signal of ["SIGTERM", "SIGINT"] as const) Deno.addSignalListener(signal, () => {});

const socket = await Deno.connect({ transport: "unix", path: Deno.args[0] });
const link = new Link(socket);
const requests = new HostRequests(link);
const queued: { id: number; place: number; method: TaskMethod; task: Task }[] = [];
const work = { thread: 0, processor: 0 };
const calls = new Calls(link);
let memory = Infinity;

captureConsole(() => currentCall()?.context);
await link.receive(Infinity, onFrame, startQueued);
Deno.exit(0);

function onFrame(kind: number, id: number, payload: Reader): void {
  switch (kind) {
    case FRAME.request: {
      const method = readMethod(payload, WORKER_METHODS);
      if (method === "load") return void loadAll(CODECS.load.params.read(payload));
      const place = payload.u16();
      return void queued.push({ id, place, method, task: CODECS[method].params.read(payload) });
    }
    case FRAME.result:
    case FRAME.failure:
      return requests.onResponse(kind, id, payload);
    case FRAME.ping:
      return link.send(FRAME.pong, workSinceLastPong());
    case FRAME.abort:
      return calls.abort(id, new DOMException("The message went back to the broker", "AbortError"));
    case FRAME.exit:
      return void runOnStop(calls.functions.filter(Boolean)).then(() => Deno.exit(0));
  }
}

async function loadAll(params: Load): Promise<void> {
  memory = params.memory;
  if (params.inspected) calls.time = new DebuggedTime();
  const prepared = prepare(params);
  for (const [place, one] of params.functions.entries()) {
    try {
      await prepared;
      const isFirst = calls.functions.length === 0;
      const exports = await loadAsFunction(one.name, () => load(place, one, params));
      if (isFirst) containStrayErrors(calls, link);
      workSinceLastPong();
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

async function startQueued(): Promise<void> {
  while (queued.length > 0) {
    collectAfterLargeFrames(link, memory);
    const since = performance.now();
    let count = 0;
    let blocked = 0;
    while (count < queued.length && blocked < MAX_RESULT_DELAY) {
      const { id, place, method, task } = queued[count++];
      calls.start(id, place, method, task);
      blocked = performance.now() - since;
    }
    queued.splice(0, count);
    work.thread += blocked * 1000;
    link.send(FRAME.started, count, (writer) => writer.u32(blocked * 1000));
    if (queued.length > 0) await link.flush();
  }
}

/** In microseconds. Processor time alone would understate it on a machine that is overloaded. */
function workSinceLastPong(): number {
  const used = processorTime();
  const done = Math.max(work.thread, used - work.processor);
  work.thread = 0;
  work.processor = used;
  return done;
}
