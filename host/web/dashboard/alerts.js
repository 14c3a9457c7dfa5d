// @ts-check
// The rules for what needs attention, on a host and in a function.

import { ago, counted, errorShare, linkToRuns } from "./format.js";

/** @import { HostRow, Instance, Summary } from "../admin/views/overview.ts" */

/**
 * @typedef {object} Alert
 * @property {"bad" | "warn"} tone
 * @property {string} headline
 * @property {string} [text]
 * @property {string} [stack]
 * @property {string[]} [hosts] Where it holds, unless that is everywhere.
 * @property {[label: string, href: string]} [link] Where to deal with it.
 */

/** A failure needs attention for this many milliseconds. */
const RECENT = 5 * 60_000;

/** @param {HostRow} host @returns {Alert[]} */
export function hostAlertsOf({ status, error, blocked, storeDown, projectError }) {
  const found = [
    status === "gone" && ["Gone: it fell silent without stopping"],
    error && ["Does not answer, so its figures are left out", error],
    projectError && ["No edit is applied until this is mended", projectError],
    blocked && ["The broker accepts none of its publishes", blocked],
    storeDown && ["Its store does not answer", storeDown],
  ];
  return found.flatMap((alert) => alert ? { tone: "bad", headline: alert[0], text: alert[1] } : []);
}

/** @param {Summary} fn @param {number} now @returns {Alert[]} */
export function functionAlertsOf(fn, now) {
  const { instances, mixedCode, ready, dead } = fn;
  const alerts = [...acrossHosts(instances), ...runAlertsOf(fn, now), ...failureAlertsOf(fn, now)];
  if (ready && instances.some(({ state }) => state === "paused")) {
    alerts.push({ tone: "warn", headline: `Paused, with ${counted(ready, "message")} waiting` });
  }
  if (mixedCode) {
    const groups = Map.groupBy(
      instances.filter(({ code }) => code),
      ({ code }) => code?.slice(0, 8),
    );
    const text = [...groups]
      .map(([code, group]) => `${code} on ${group.map(({ host }) => host).join(", ")}`).join("; ");
    alerts.push({ tone: "warn", headline: "Hosts run different code", text });
  }
  if (dead && !fn.lastFailure) {
    alerts.push({ tone: "warn", headline: "Gave up on messages earlier" });
  }
  return alerts;
}

/**
 * What several hosts say alike is said once.
 * @param {Instance[]} instances @returns {Alert[]}
 */
function acrossHosts(instances) {
  const all = instances.flatMap((instance) =>
    instanceAlertsOf(instance).map((alert) => ({ alert, host: instance.host }))
  );
  return [...Map.groupBy(all, ({ alert }) => `${alert.headline} ${alert.text}`).values()].map((
    alike,
  ) => ({
    ...alike[0].alert,
    hosts: alike.length < instances.length ? alike.map(({ host }) => host) : undefined,
  }));
}

/** @param {Instance} instance @returns {Alert[]} */
function instanceAlertsOf({ state, problem, cause }) {
  /** @type {Alert[]} */
  const alerts = [];
  if (problem) {
    const headline = state === "broken"
      ? "Did not load"
      : "The latest edit did not load. The last good version serves";
    alerts.push({ tone: "bad", headline, text: problem.message, stack: problem.stack });
  }
  if (state === "failing") alerts.push({ tone: "bad", headline: "Takes no messages", text: cause });
  if (state === "tripped") {
    alerts.push({ tone: "bad", headline: "Its breaker has tripped, so messages wait" });
  }
  return alerts;
}

/**
 * A failed undo leaves work half done, so it stays until it is mended. A run may fail by design, and
 * is kept for weeks, so it needs attention for a day.
 * @param {Summary} fn @param {number} now @returns {Alert[]}
 */
function runAlertsOf({ name, runs: { counts, failedLately = 0, lastFailed } = {} }, now) {
  /** @type {Alert[]} */
  const alerts = [];
  if (counts?.undo_failed) {
    alerts.push({
      tone: "bad",
      headline: `An undo has failed in ${counted(counts.undo_failed, "run")}`,
      link: ["Show failed undos", linkToRuns(name, "undo_failed")],
    });
  }
  if (lastFailed) {
    const { id, ended = now, error } = lastFailed;
    alerts.push({
      tone: "warn",
      headline: `${counted(failedLately, "run")} failed in the last day. Latest: ${
        ago(now - ended)
      }`,
      text: `${id}: ${error?.code}: ${error?.message}`,
      link: ["Show failed runs", linkToRuns(name, "failed")],
    });
  }
  return alerts;
}

/** @param {Summary} fn @param {number} now @returns {Alert[]} */
function failureAlertsOf({ lastFailure, lastMinute, dead }, now) {
  if (!lastFailure?.failure || (now - lastFailure.at >= RECENT && !dead)) return [];
  const { code, message, stack } = lastFailure.failure;
  const text = `${code}: ${message}`;
  const when = ago(now - lastFailure.at);
  if (lastMinute.errors === 0) {
    return [{ tone: "warn", headline: `Last failed ${when}`, text, stack }];
  }
  const headline = `${errorShare(lastMinute)} of calls fail. Latest: ${when}`;
  return [{ tone: "bad", headline, text, stack }];
}
