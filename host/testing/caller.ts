import { CallError } from "../api/call_error.ts";
import { formatDuration } from "../api/units.ts";
import { onAbort } from "../async/abort.ts";
import { MAX_TIMEOUT } from "../async/timeouts.ts";
import type { Broker } from "../broker/connection/broker.ts";
import { Caller, type CallLimits } from "../broker/rpc/caller.ts";
import { describeTarget, type Publication } from "../message/message.ts";
import type { Clock } from "./clock.ts";

type Calling = Pick<Caller, "call" | "stream" | "send">;

/**
 * A `Caller` whose timeouts count real time as well as the clock's, which stands still while a slow
 * callee runs. `onWait` sees each wait for a reply. `stopped` ends them all.
 */
export function callerOn(
  broker: Broker,
  clock: Clock,
  stopped: AbortSignal,
  onWait: <Reply>(reply: Promise<Reply>) => Promise<Reply> = (reply) => reply,
): Calling {
  const caller = new Caller(broker);
  const timed = <Reply>(
    { target }: Publication,
    limits: CallLimits,
    wait: (limits: CallLimits) => Promise<Reply>,
  ): Promise<Reply> => {
    const over = new AbortController();
    const within = formatDuration(limits.timeout);
    const late = (): void =>
      over.abort(
        new CallError(
          "timeout",
          `No reply came from the ${describeTarget(target)} within ${within}`,
        ),
      );
    const timer = clock.asFunction(() => setTimeout(late, Math.min(limits.timeout, MAX_TIMEOUT)));
    const unsubscribe = onAbort(stopped, () => over.abort(stopped.reason));
    const signal = limits.signal ? AbortSignal.any([limits.signal, over.signal]) : over.signal;
    return onWait(wait({ ...limits, signal })).finally(() => {
      clearTimeout(timer);
      unsubscribe();
    });
  };
  return {
    call: (request, limits, ...rest) =>
      timed(request, limits, (limits) => caller.call(request, limits, ...rest)),
    stream: (request, limits, ...rest) =>
      timed(request, limits, (limits) => caller.stream(request, limits, ...rest)),
    send: (...event) => caller.send(...event),
  };
}
