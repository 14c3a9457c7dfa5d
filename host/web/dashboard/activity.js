// @ts-check
// What one function has been doing: charts, recent calls and its log.

import { Chart } from "./charts.js";
import { clock, count, duration, rate } from "./format.js";
import { Log } from "./log.js";
import { Card, Empty } from "./parts.js";
import { html, useRef, useState } from "./ui.js";

/** @import { Detail, Summary } from "../admin/views.ts" */

const FATES = {
  retried: "will be retried",
  error_reply: "error reply",
  dead_letter: "dead letter",
};

/** @param {{ fn: Summary, detail: Detail, now: number }} props */
export function Activity({ fn, detail, now }) {
  /** @param {string} name @param {string} tone @param {keyof Detail["series"][0]} key */
  const line = (name, tone, key) => ({
    name,
    tone,
    values: detail.series.map((step) => step[key]),
  });
  return html`
    <div class="columns three">
      <${Chart} title="Calls" note="this host" format=${rate}
        series=${[line("all", "accent", "rate"), line("failed", "bad", "errors")]} />
      <${Chart} title="Duration" note="this host" format=${duration}
        series=${[line("p99", "second", "p99"), line("p50", "accent", "p50")]} />
      <${DepthChart} fn=${fn} now=${now} />
    </div>
    <div class="columns">
      <${Calls} detail=${detail} />
      <${Log} name=${fn.name} />
    </div>
  `;
}

/**
 * The host asks the broker only while someone looks, so this history is the page's own.
 * @param {{ fn: Summary, now: number }} props
 */
function DepthChart({ fn, now }) {
  const seen = useRef(/** @type {Map<number, Summary>} */ (new Map())).current;
  const step = Math.floor(now / 4000);
  seen.set(step, fn);
  for (const old of seen.keys()) if (old <= step - 75) seen.delete(old);
  const steps = Array.from({ length: 75 }, (_, index) => seen.get(step - 74 + index));
  const series = [
    { name: "waiting", tone: "accent", values: steps.map((then) => then?.ready) },
    { name: "dead", tone: "bad", values: steps.map((then) => then?.dead) },
  ];
  return html`
    <${Chart} title="Depth" note="whole queue, while you watch" format=${count}
      series=${series} />
  `;
}

/** @param {{ detail: Detail }} props */
function Calls({ detail }) {
  const [onlyFailures, setOnlyFailures] = useState(false);
  const calls = onlyFailures ? detail.failures : detail.recent;
  const choice = html`<label><input type="checkbox" checked=${onlyFailures} onChange=${() =>
    setOnlyFailures(!onlyFailures)} />Only failures</label>`;
  return html`
    <${Card} title="Recent calls" note=${choice}>
      ${calls.length === 0
        ? html`<${Empty}>No ${onlyFailures ? "failures" : "calls"} on this host yet.</${Empty}>`
        : html`
          <div class="scroll" tabindex="0" role="region" aria-label="Calls">
            <table>
              <thead>
                <tr>
                  <th>Ended</th>
                  <th>Outcome</th>
                  <th class="number">Attempt</th>
                  <th class="number">Duration</th>
                </tr>
              </thead>
              <tbody>${calls.map((call) => html`<${Call} call=${call} />`)}</tbody>
            </table>
          </div>
        `}
    </${Card}>
  `;
}

/** @param {{ call: Detail["recent"][0] }} props */
function Call({ call: { at, failure, request, messageId, attempt, duration: took } }) {
  const about = [request ? "request" : "event", failure && FATES[failure.fate], messageId];
  return html`
    <tr>
      <td class="quiet tight">${clock(at)}</td>
      <td class="wide">
        <div class="cut">
          <span class="pill ${failure ? "bad" : "good"}">${failure?.code ?? "ok"}</span>
          <span class="note" title=${messageId}> ${about.filter(Boolean).join(" · ")}</span>
        </div>
        ${failure && html`<code class="clamp" title=${failure.stack}>${failure.message}</code>`}
      </td>
      <td class="number">${attempt}</td>
      <td class="number">${duration(took)}</td>
    </tr>
  `;
}
