// @ts-check

import { Sparkline } from "./charts.js";
import { count, duration, errorShare, linkTo, rate } from "./format.js";
import { Card, Empty, into, State, Tile } from "./parts.js";
import { TroubleRow, troublesOf } from "./trouble.js";
import { html, useState } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views.ts" */

/** @param {{ host: Overview }} props */
export function OverviewPage({ host: { functions, now, status } }) {
  const [search, setSearch] = useState("");
  const shown = functions.filter(({ name, binding }) =>
    `${name} ${binding ?? ""}`.toLowerCase().includes(search.toLowerCase())
  );
  const troubled = functions.flatMap((it) =>
    troublesOf(it, now).slice(0, 1).map((trouble) => ({ it, trouble }))
  )
    .sort((a, b) => Number(b.trouble.tone === "bad") - Number(a.trouble.tone === "bad"));
  const filter = html`
    <input type="search" aria-label="Filter functions" placeholder="Filter  ( / )" value=${search}
      onInput=${into(setSearch)} />
  `;
  const none = status === "ready"
    ? "There are no functions yet. Add a file to the functions folder, and it serves at once."
    : "The functions load once the host has reached the broker.";
  return html`
    <h1 class="unseen">Overview</h1>
    <${Totals} functions=${functions} />
    ${troubled.length > 0 && html`
      <${Card} title="Needs attention" note="${troubled.length} of ${functions.length} functions">
        <div class="troubles">${troubled.map((props) =>
          html`<${TroubleRow} key=${props.it.name} brief ...${props} />`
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
   * @param {(it: Summary) => number | undefined} pick
   */
  const total = (pick) => {
    const known = functions.flatMap((it) => pick(it) ?? []);
    return known.length > 0 ? known.reduce((sum, value) => sum + value) : undefined;
  };
  const all = {
    rate: total((it) => it.lastMinute.rate) ?? 0,
    errors: total((it) => it.lastMinute.errors) ?? 0,
  };
  const dead = total((it) => it.dead);
  const queues = functions.length === 1 ? "whole queue" : "whole queues";
  return html`
    <div class="tiles">
      <${Tile} label="Calls" value=${rate(all.rate)} note="this host, last minute" />
      <${Tile} label="Errors" value=${errorShare(
        all,
      )} bad=${all.errors > 0} note="this host, last minute" />
      <${Tile} label="In flight" value=${count(total((it) => it.inFlight))} note="this host" />
      <${Tile} label="Workers" value=${count(total((it) => it.workers))} note="this host" />
      <${Tile} label="Waiting" value=${count(total((it) => it.ready))} note=${queues} />
      <${Tile} label="Dead letters" value=${count(dead)} bad=${!!dead} note=${queues} />
    </div>
  `;
}

/** @type {[label: string, cell: (it: Summary) => string, alarming?: (it: Summary) => unknown][]} */
const COLUMNS = [
  ["Waiting", (it) => count(it.ready)],
  ["Dead", (it) => count(it.dead), (it) => it.dead],
  ["In flight", (it) => count(it.inFlight)],
  ["Workers", (it) => count(it.workers)],
  ["Rate", (it) => rate(it.lastMinute.rate)],
  ["Errors", (it) => errorShare(it.lastMinute), (it) => it.lastMinute.errors],
  ["p50", (it) => duration(it.lastMinute.p50)],
  ["p99", (it) => duration(it.lastMinute.p99)],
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
      <tbody>${functions.map((it) => html`<${Row} key=${it.name} it=${it} />`)}</tbody>
    </table>
    <p class="narrow note">Waiting and Dead count the whole queue. The rest is this host's.</p>
  `;
}

/** @param {{ it: Summary }} props */
function Row({ it }) {
  const about = it.binding ?? it.file;
  return html`
    <tr>
      <th scope="row"><a class="name" href=${linkTo(it.name)}>${it
        .name}</a><small title=${about}>${about}</small></th>
      <td><${State} state=${it.state} /></td>
      ${COLUMNS.map(([label, cell, alarming]) => {
        const tone = alarming?.(it) ? "bad" : /^(0(\/s|%)?|–)$/.test(cell(it)) ? "quiet" : "";
        return html`<td class="number ${tone}" data-label=${label}>${cell(it)}</td>`;
      })}
      <td><${Sparkline} trend=${it.trend} /></td>
    </tr>
  `;
}
