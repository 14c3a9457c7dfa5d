// A test host's own time. The host's code reads the global clocks and timers, so those are replaced
// while a test host is open. The replacements look at whose code is asking:
//
//   code of          Date         performance.now and setTimeout
//   a test host      its clock    its clock
//   its functions    its clock    real, since a driver's timers must not fire in mid-query
//   anything else    real         real
//
// So the test itself, and any other test host, are not affected.

import { AsyncLocalStorage } from "node:async_hooks";

const asking = new AsyncLocalStorage<{ clock: Clock; isHost: boolean }>();

class Timer {
  constructor(readonly clock: Clock, readonly at: number, readonly fire: () => void) {}
}

export class Clock implements Disposable {
  /**
   * How many calls are under way. With none, no code is a function's, whatever its context says:
   * after an `import()` in a function, Deno leaves that context on for the tests that follow.
   */
  calls = 0;
  #now: number;
  readonly #start: number;
  /** The latest first, and of two that are due together, the one that was set later. */
  readonly #timers: Timer[] = [];

  /** `start` is in milliseconds since 1970. */
  constructor(start: number) {
    this.#now = this.#start = start;
    if (open++ === 0) restoreGlobals = replaceGlobals();
  }

  get now(): number {
    return this.#now;
  }

  /** As `performance.now()`. It starts at 1, since the host takes 0 for no time at all. */
  get elapsed(): number {
    return this.#now - this.#start + 1;
  }

  /** When the next timer is due. `Infinity` if there is none. */
  get next(): number {
    return this.#timers.at(-1)?.at ?? Infinity;
  }

  asHost<Result>(work: () => Result): Result {
    return asking.run({ clock: this, isHost: true }, work);
  }

  asFunction<Result>(work: () => Result): Result {
    return asking.run({ clock: this, isHost: false }, work);
  }

  /** Has the host run `fire` at a time in milliseconds since 1970. */
  at(time: number, fire: () => void): Timer {
    const timer = new Timer(this, Math.max(this.#now, Math.ceil(time)), fire);
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  }

  clear(timer: Timer): void {
    const index = this.#timers.lastIndexOf(timer);
    if (index >= 0) this.#timers.splice(index, 1);
  }

  /** `time` must not be past `next`. */
  moveTo(time: number): void {
    this.#now = time;
  }

  fireNext(): void {
    this.asHost(this.#timers.pop()!.fire);
  }

  [Symbol.dispose](): void {
    this.#timers.length = 0;
    if (--open === 0) restoreGlobals();
  }
}

let open = 0;
let restoreGlobals: () => void;

/** Returns the function that puts them back. */
function replaceGlobals(): () => void {
  const real = { Date, setTimeout, clearTimeout };
  const [realNow, realElapsed] = [Date.now, performance.now];
  const hostClock = (): Clock | undefined => {
    const { clock, isHost } = asking.getStore() ?? {};
    return isHost ? clock : undefined;
  };
  const now = (): number => {
    const { clock, isHost } = asking.getStore() ?? {};
    return clock && (isHost || clock.calls > 0) ? clock.now : realNow();
  };
  // A proxy, unlike a subclass, leaves `instanceof Date` true for the dates that exist already.
  const HostDate = new Proxy(Date, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [now()], newTarget),
    apply: (target) => new target(now()).toString(),
  });
  Date.now = now;
  Date.prototype.constructor = HostDate;
  performance.now = () => hostClock()?.elapsed ?? realElapsed.call(performance);
  Object.assign(globalThis, {
    Date: HostDate,
    setTimeout: new Proxy(setTimeout, {
      apply(target, self, args) {
        const [clock, [fire, delay = 0, ...rest]] = [hostClock(), args];
        return clock?.at(clock.now + delay, () => fire(...rest)) ??
          Reflect.apply(target, self, args);
      },
    }),
    clearTimeout: (timer: Parameters<typeof clearTimeout>[0] | Timer) =>
      timer instanceof Timer ? timer.clock.clear(timer) : real.clearTimeout(timer),
  });
  return () => {
    Object.assign(globalThis, real);
    Date.now = realNow;
    Date.prototype.constructor = real.Date;
    performance.now = realElapsed;
  };
}
