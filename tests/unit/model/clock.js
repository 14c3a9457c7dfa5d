import { setImmediate } from "node:timers/promises";

/** Takes over the timers and clocks until it is disposed of, so that hours pass in milliseconds. */
export function virtualClock() {
  const real = { setTimeout, clearTimeout, date: Date.now, now: performance.now };
  const timers = new Map();
  const start = Date.now();
  let [now, lastId] = [1, 0];
  globalThis.setTimeout = (callback, delay = 0, ...args) => {
    timers.set(++lastId, { at: now + Math.max(0, delay), run: () => callback(...args) });
    return lastId;
  };
  globalThis.clearTimeout = (id) => timers.delete(id);
  Date.now = () => start + Math.floor(now);
  performance.now = () => now;

  const clock = {
    /** Runs each timer that falls due, and all the promises that it sets off. */
    async advance(milliseconds) {
      for (const end = now + milliseconds;;) {
        await setImmediate();
        let [id, next] = [];
        for (const [each, timer] of timers) if (!(timer.at >= next?.at)) [id, next] = [each, timer];
        if (!(next?.at <= end)) return void (now = end);
        now = Math.max(now, next.at);
        timers.delete(id);
        next.run();
      }
    },
    async until(what, check, limit = 600_000) {
      for (const end = now + limit; !check(); await clock.advance(200)) {
        if (now > end) throw new Error(`Stuck, waiting for ${what()}`);
      }
    },
    [Symbol.dispose]() {
      Object.assign(globalThis, { setTimeout: real.setTimeout, clearTimeout: real.clearTimeout });
      [Date.now, performance.now] = [real.date, real.now];
    },
  };
  return clock;
}
