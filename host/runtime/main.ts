// A worker: it loads one function, and runs the calls that the host sends over a Unix socket.

import { CallError } from "../api/call_error.ts";
import { toPortable } from "../config/portable.ts";
import { Link } from "../ipc/link.ts";
import {
  type Load,
  readJson,
  readTask,
  type Task,
  TO_HOST,
  TO_WORKER,
  writeJson,
} from "../ipc/protocol.ts";
import type { Reader } from "../message/bytes.ts";
import { isRequest } from "../message/message.ts";
import { readContent } from "../message/result.ts";
import { currentCall } from "./ambient.ts";
import { Calls } from "./calls.ts";
import { failureOf } from "./failure.ts";
import { loadFunction } from "./load.ts";
import { captureConsole, writeLog } from "./log.ts";
import { NestedCalls } from "./nested.ts";
import { jsonSchemasOf } from "./schemas.ts";
import { containStrayErrors } from "./stray_errors.ts";

/** Results are sent before the next call starts, once they have waited this many milliseconds. */
const MAX_HOLD = 1;

// A service manager signals every process of the host at once, and the host needs this one to drain.
for (const signal of ["SIGTERM", "SIGINT"] as const) Deno.addSignalListener(signal, () => {});

const socket = await Deno.connect({ transport: "unix", path: Deno.args[0] });
const link = new Link(socket);
const nested = new NestedCalls(link);
const inbox: { id: number; task: Task }[] = [];
const work = { thread: 0, processor: 0 };
let calls: Calls;

captureConsole(() => currentCall()?.context);
await link.receive(Infinity, onFrame, runInbox);
Deno.exit(0);

function onFrame(kind: number, id: number, payload: Reader): void {
  switch (kind) {
    case TO_WORKER.run:
      return void inbox.push({ id, task: readTask(payload) });
    case TO_WORKER.ping:
      return link.send(TO_HOST.pong, workSinceLastPong());
    case TO_WORKER.load:
      return void load(readJson(payload) as Load);
    case TO_WORKER.abort:
      return calls.abort(id, new DOMException("The message went back to the broker", "AbortError"));
    case TO_WORKER.exit:
      return Deno.exit(0);
    case TO_WORKER.answer:
      return nested.answer(id, readContent(payload));
    case TO_WORKER.unanswered: {
      const { code, message } = readJson(payload) as CallError;
      return nested.answer(id, new CallError(code, message));
    }
  }
}

async function load(order: Load): Promise<void> {
  try {
    const module = await loadFunction(order);
    const config = toPortable(module.config);
    const schemas = order.describe ? jsonSchemasOf(Object(module.config)) : {};
    const { name, body, timeout, maxBody } = order;
    calls = new Calls(module, link, {
      name,
      body,
      timeout,
      maxBody,
      isRequest: (message) => isRequest(message, module.config?.reply),
      log: writeLog,
      call: (id, request, timeout) => nested.make(id, request, timeout),
    });
    containStrayErrors(calls, link);
    workSinceLastPong();
    link.send(TO_HOST.loaded, 0, (writer) => writeJson(writer, { config, schemas }));
  } catch (thrown) {
    link.send(TO_HOST.unloadable, 0, (writer) => writeJson(writer, failureOf(thrown)));
  }
}

async function runInbox(): Promise<void> {
  while (inbox.length > 0) {
    const since = performance.now();
    let count = 0;
    let held = 0;
    while (count < inbox.length && held < MAX_HOLD) {
      const { id, task } = inbox[count++];
      calls.start(id, task);
      held = performance.now() - since;
    }
    inbox.splice(0, count);
    work.thread += held * 1000;
    link.send(TO_HOST.started, count, (writer) => writer.u32(held * 1000));
    if (inbox.length > 0) await link.flush();
  }
}

/** In microseconds. Processor time alone would understate it on a machine that is overloaded. */
function workSinceLastPong(): number {
  // What `process.cpuUsage` calls, without the 3 MB that loading `process` costs.
  const { user, system } = (Deno as unknown as Pick<NodeJS.Process, "cpuUsage">).cpuUsage();
  const done = Math.max(work.thread, user + system - work.processor);
  work.thread = 0;
  work.processor = user + system;
  return done;
}
