import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/wait.js";

/** The sender waits while more messages than this are ready in the broker. */
const MAX_BACKLOG = 5000;

/** Sends the messages in order, one batch at a time. `stretch` of them are sent for each fault. */
export function feeder(publisher, scenario, stretch, signal) {
  const { ledger, functions, traces, ordered, largestBatch = 500 } = scenario;
  const batch = Math.min(largestBatch, Math.max(20, Math.round(stretch / 10)));
  // Or the faults would all be over before the hosts had reached most messages.
  const most = Math.min(MAX_BACKLOG, stretch / 2);
  const isAhead = async () =>
    ledger.outstanding() > most && await publisher.backlog([...functions, ...traces]) > most;
  let [held, sending] = [false, false];

  const fixture = {
    sent: 0,
    async upTo(end) {
      while (fixture.sent < end) {
        while (await isAhead() || held) await sleep(100, undefined, { signal });
        sending = true;
        const length = Math.min(batch, end - fixture.sent);
        await publisher.send(Array.from({ length }, () => fixture.sent++));
        sending = false;
      }
    },
    /** Sends nothing until the ordered function has caught up and `work` has then been done. */
    async withOrderedIdle(work) {
      if (!ordered) return await work();
      held = true;
      // What never catches up is reported as lost.
      await until("no backlog", () => !sending && ledger.outstanding(ordered) === 0)
        .catch(() => {});
      await work();
      held = false;
    },
  };
  return fixture;
}
