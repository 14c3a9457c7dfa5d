// Errors that no call catches. Deno would end the process, and with it every other call.

import type { Link } from "../ipc/link.ts";
import { FRAME } from "../ipc/protocol.ts";
import { currentCall } from "./async_context.ts";
import type { Calls } from "./calls.ts";
import { failureOf } from "./failure.ts";
import { writeLog } from "./log.ts";

/** After an error that belongs to no known call, the others have this long to finish. */
const GRACE = 1000;

export function containStrayErrors(calls: Calls, link: Link): void {
  const contain = (event: Event, what: string, thrown: unknown): void => {
    event.preventDefault();
    const { message, stack } = failureOf(thrown);
    const failure = { code: "crashed", message: `${what}: ${message}`, stack };
    const call = currentCall();
    const fields = { event: "stray_error", stack };
    writeLog({ level: "error", message: failure.message, fields }, call?.context);
    if (call) return void calls.abandon(call, { ...failure, permanent: false, public: false });
    // Some call may now never end. If any is left, exit: the host then runs each of them alone.
    link.send(FRAME.retire, 0);
    setTimeout(() => calls.size > 0 && Deno.exit(1), GRACE);
  };
  addEventListener(
    "unhandledrejection",
    (event) => contain(event, "Unhandled rejection", event.reason),
  );
  addEventListener("error", (event) => contain(event, "Uncaught error", event.error));
}
