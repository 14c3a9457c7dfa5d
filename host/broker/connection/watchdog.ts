// Heartbeats show that a connection is alive, but not that the broker answers what it is asked. Each
// connection has a watchdog, which ends it if a method goes unanswered. Whoever waited then goes on
// as after any other lost connection.

import { clearInterval, setInterval } from "node:timers";
import type { ChannelModel } from "amqplib";
import { destroy, isHeldUp, unansweredMethodsOf } from "../amqp/wire.ts";

/** In seconds. A watchdog ticks once a heartbeat, and at least this often. */
const LONGEST_TICK = 10;

/** With the usual heartbeat, this outlasts the 65 s that RabbitMQ itself waits for a quorum queue. */
const METHOD_TICKS = 9;

/** `heldUp`: an alarm, or a pause in reading, explains why the broker seems silent. */
type TickListener = (heldUp: boolean) => void;

const listeners = new WeakMap<ChannelModel, Set<TickListener>>();

/**
 * When this process last ended a connection, and how many ticks it had waited. The broker stops
 * reading from a publisher whose quorum queue has no majority. A new connection cannot cure that, and
 * repeats the calls under way. So the wait doubles for as long as the trouble keeps coming back.
 */
let latest = { at: -Infinity, ticks: 0 };

/** It counts ticks rather than time, so that a process that was suspended does not blame the broker. */
export function startWatchdog(model: ChannelModel, heartbeat: number): void {
  const seconds = Math.min(heartbeat || LONGEST_TICK, LONGEST_TICK);
  let ages = new Map<unknown, number>();
  const timer = setInterval(() => {
    const heldUp = isHeldUp(model);
    for (const listener of listeners.get(model) ?? []) listener(heldUp);
    const methods = heldUp ? [] : unansweredMethodsOf(model);
    ages = new Map(methods.map((method) => [method, (ages.get(method) ?? -1) + 1]));
    const at = performance.now();
    const recurs = at - latest.at < 6 * latest.ticks * seconds * 1000;
    const ticks = recurs ? 2 * latest.ticks : METHOD_TICKS;
    if (![...ages.values()].some((age) => age >= ticks)) return;
    latest = { at, ticks };
    destroy(model, `the broker has left a method unanswered for ${ticks * seconds} s`);
  }, seconds * 1000).unref();
  model.once("close", () => clearInterval(timer));
}

/** Calls `listener` at each tick of the connection's watchdog. Returns a function that ends that. */
export function onTick(model: ChannelModel, listener: TickListener): () => void {
  const all = listeners.get(model) ?? new Set();
  listeners.set(model, all.add(listener));
  return () => void all.delete(listener);
}
