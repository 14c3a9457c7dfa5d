// @ts-check
// What one function has been doing: charts, recent calls and its log.

import { CallTable } from "./calls.js";
import { Chart } from "./charts.js";
import { count, duration, rate } from "./format.js";
import { Instances } from "./hosts.js";
import { Log } from "./log.js";
import { Card, Empty, Unanswered } from "./parts.js";
import { html, useRef, useState } from "./ui.js";

/** @import { Detail } from "../admin/views/detail.ts" */
/** @import { Summary } from "../admin/views/overview.ts" */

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
      <${Chart} title="Calls" note="all hosts" format=${rate}
        series=${[line("all", "accent", "rate"), line("failed", "bad", "errors")]} />
      <${Chart} title="Duration" note="all hosts" format=${duration}
        series=${[line("p99", "second", "p99"), line("p50", "accent", "p50")]} />
      <${DepthChart} fn=${fn} now=${now} />
    </div>
    ${fn.instances.length > 1 && html`<${Instances} fn=${fn} />`}
    <div class="columns">
      <${Calls} detail=${detail} />
      <${Log} name=${fn.name} />
    </div>
  `;
}

/**
 * Hosts keep no history of depths, so the page collects its own while it is open.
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
    <${Chart} title="Depth" note="while you watch" format=${count}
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
      <${Unanswered} hosts=${detail.unanswered} />
      ${calls.length === 0
        ? html`<${Empty}>No ${onlyFailures ? "failures" : "calls"} yet.<//>`
        : html`
          <div class="scroll">
            <${CallTable} calls=${calls} />
          </div>
        `}
    <//>
  `;
}
