// @ts-check
// What is wrong with a function, and why, for someone who has just been woken.

import { ago, counted, errorShare, linkTo, placeIn } from "./format.js";
import { html } from "./ui.js";

/** @import { Summary } from "../admin/views.ts" */
/** @typedef {{ tone: string, headline: string, text?: string, stack?: string }} Alert */

/** A failure needs attention for this many milliseconds. */
const RECENT = 5 * 60_000;

/**
 * The worst comes first.
 * @param {Summary} fn
 * @param {number} now
 * @returns {Alert[]}
 */
export function alertsOf({ problem, cause, state, lastFailure, lastMinute, dead }, now) {
  /** @type {Alert[]} */
  const alerts = [];
  if (problem) {
    const headline = state === "broken"
      ? "Did not load"
      : "The latest edit did not load. The last good version serves";
    alerts.push({ tone: "bad", headline, text: problem.message, stack: problem.stack });
  }
  if (cause) alerts.push({ tone: "bad", headline: "Takes no messages", text: cause });
  if (lastFailure?.failure && (now - lastFailure.at < RECENT || dead)) {
    const { code, message, stack } = lastFailure.failure;
    const when = ago(now - lastFailure.at);
    const headline = lastMinute.errors > 0
      ? `${errorShare(lastMinute)} of calls fail. Latest: ${when}`
      : `Last failed ${when}`;
    const tone = lastMinute.errors > 0 ? "bad" : "warn";
    alerts.push({ tone, headline, text: `${code}: ${message}`, stack });
  }
  if (dead && alerts.length === 0) {
    alerts.push({ tone: "warn", headline: "Gave up on messages earlier" });
  }
  return alerts;
}

/** @param {{ fn: Summary, alert: Alert, brief?: boolean }} props */
export function AlertRow(
  { fn: { name, dead = 0 }, alert: { tone, headline, text, stack }, brief },
) {
  const place = placeIn(stack) ?? placeIn(text);
  const shown = brief ? text?.split("\n")[0] : text;
  const where = place && !shown?.includes(place) && html`<span class="note"> at ${place}</span>`;
  const link = html`<a class="name" href=${linkTo(name)}>${name}</a>`;
  const letters = counted(dead, "dead letter");
  return html`
    <article class="alert ${tone}">
      <div>
        <p>${brief && link}<span class=${tone}>${headline}</span></p>
        ${text && html`<code class=${brief ? "clamp" : ""}>${shown}${where}</code>`}
        ${stack && !brief && html`
          <details class="note">
            <summary>Stack</summary>
            <pre tabindex="0">${stack}</pre>
          </details>
        `}
      </div>
      ${brief && dead > 0 && html`<a class="button" href=${linkTo(name, "dead")}>${letters}</a>`}
    </article>
  `;
}
