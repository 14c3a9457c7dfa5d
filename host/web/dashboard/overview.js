// @ts-check

import { Sparkline } from "./charts.js";
import { count, duration, errorShare, linkTo, rate } from "./format.js";
import { Card, Empty, onValue, State, Tile } from "./parts.js";
import { AlertRow, alertsOf } from "./alerts.js";
import { html, useState } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views.ts" */

/** @param {{ host: Overview }} props */
export function OverviewPage({ host: { functions, now, status } }) {
  const [search, setSearch] = useState("");
  const shown = functions.filter(({ name, binding }) =>
    `${name} ${binding ?? ""}`.toLowerCase().includes(search.toLowerCase())
  );
  const alerting = functions.flatMap((fn) =>
    alertsOf(fn, now).slice(0, 1).map((alert) => ({ fn, alert }))
  )
    .sort((a, b) => Number(b.alert.tone === "bad") - Number(a.alert.tone === "bad"));
  const filter = html`
    <input type="search" aria-label="Filter functions" placeholder="Filter  ( / )" value=${search}
      onInput=${onValue(setSearch)} />
  `;
  const none = status === "ready"
    ? "There are no functions yet. Add a file to the functions folder, and it serves at once."
    : "The functions load once the host has reached the broker.";
  return html`
    <h1 class="unseen">Overview</h1>
    <${Totals} functions=${functions} />
    ${alerting.length > 0 && html`
      <${Card} title="Needs attention" note="${alerting.length} of ${functions.length} functions">
        <div class="alerts">${alerting.map((props) =>
          html`<${AlertRow} key=${props.fn.name} brief ...${props} />`
        )}</div>
        </${Card}>
    `}
    <${Card} title="Functions" note=${filter}>
      ${shown.length > 0
        ? html`<${Table} functions=${shown} />`
        : html`<${Empty}>${functions.length > 0 ? "No function matches." : none}</${Empty}>`}
    </${Card}>
  `;
}

/** @param {{ functions: Summary[] }} props */
export function Totals({ functions }) {
  /**
   * Unknown if it is known for none.
   * @param {(fn: Summary) => number | undefined} pick
   */
  const total = (pick) => {
    const known = functions.flatMap((fn) => pick(fn) ?? []);
    return known.length > 0 ? known.reduce((sum, value) => sum + value) : undefined;
  };
  const all = {
    rate: total((fn) => fn.lastMinute.rate) ?? 0,
    errors: total((fn) => fn.lastMinute.errors) ?? 0,
  };
  const dead = total((fn) => fn.dead);
  const queues = functions.length === 1 ? "whole queue" : "whole queues";
  return html`
    <div class="tiles">
      <${Tile} label="Calls" value=${rate(all.rate)} note="this host, last minute" />
      <${Tile} label="Errors" value=${errorShare(
        all,
      )} bad=${all.errors > 0} note="this host, last minute" />
      <${Tile} label="In flight" value=${count(total((fn) => fn.inFlight))} note="this host" />
      <${Tile} label="Workers" value=${count(total((fn) => fn.workers))} note="this host" />
      <${Tile} label="Waiting" value=${count(total((fn) => fn.ready))} note=${queues} />
      <${Tile} label="Dead letters" value=${count(dead)} bad=${!!dead} note=${queues} />
    </div>
  `;
}

/** @type {[label: string, cell: (fn: Summary) => string, alarming?: (fn: Summary) => unknown][]} */
const COLUMNS = [
  ["Waiting", (fn) => count(fn.ready)],
  ["Dead", (fn) => count(fn.dead), (fn) => fn.dead],
  ["In flight", (fn) => count(fn.inFlight)],
  ["Workers", (fn) => count(fn.workers)],
  ["Rate", (fn) => rate(fn.lastMinute.rate)],
  ["Errors", (fn) => errorShare(fn.lastMinute), (fn) => fn.lastMinute.errors],
  ["p50", (fn) => duration(fn.lastMinute.p50)],
  ["p99", (fn) => duration(fn.lastMinute.p99)],
];

/** @param {{ functions: Summary[] }} props */
function Table({ functions }) {
  return html`
    <table class="functions">
      <thead>
        <tr class="groups">
          <td colspan="2" />
          <th colspan="2" scope="colgroup"><span>Whole queue</span></th>
          <th colspan="7" scope="colgroup"><span>This host, with rates over the last minute</span></th>
        </tr>
        <tr>
          <th>Function</th><th>State</th>
          ${COLUMNS.map(([label]) => html`<th class="number">${label}</th>`)}
          <th class="number">Last 2 min</th>
        </tr>
      </thead>
      <tbody>${functions.map((fn) => html`<${Row} key=${fn.name} fn=${fn} />`)}</tbody>
    </table>
    <p class="narrow note">Waiting and Dead count the whole queue. The rest is this host's.</p>
  `;
}

/** @param {{ fn: Summary }} props */
function Row({ fn }) {
  const about = fn.binding ?? fn.file;
  return html`
    <tr>
      <th scope="row"><a class="name" href=${linkTo(fn.name)}>${fn
        .name}</a><small title=${about}>${about}</small></th>
      <td><${State} state=${fn.state} /></td>
      ${COLUMNS.map(([label, cell, alarming]) => {
        const tone = alarming?.(fn) ? "bad" : /^(0(\/s|%)?|–)$/.test(cell(fn)) ? "quiet" : "";
        return html`<td class="number ${tone}" data-label=${label}>${cell(fn)}</td>`;
      })}
      <td><${Sparkline} trend=${fn.trend} /></td>
    </tr>
  `;
}
