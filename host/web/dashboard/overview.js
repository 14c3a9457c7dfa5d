// @ts-check

import { NeedsAttention } from "./attention.js";
import { Sparkline } from "./charts.js";
import { count, errorShare, linkTo, rate } from "./format.js";
import { Hosts } from "./hosts.js";
import { Card, Empty, onValue, States, Tile } from "./parts.js";
import { useDraft } from "./session.js";
import { LOAD_COLUMNS, Table } from "./table.js";
import { html } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views/overview.ts" */
/** @import { View } from "./ui.js" */

/** @type {import("./table.js").Column<Summary>[]} */
const COLUMNS = [
  ["Waiting", (fn) => count(fn.ready)],
  ["Dead", (fn) => count(fn.dead), (fn) => fn.dead],
  ...LOAD_COLUMNS,
];

/** @param {{ overview: Overview }} props */
export function OverviewPage({ overview }) {
  return html`
    <h1 class="unseen">Overview</h1>
    <${Totals} functions=${overview.functions}>
      <${Tile} label="Delayed" value=${count(overview.delayed)} note="retries and delays" />
      <//>
      <${NeedsAttention} overview=${overview} />
      <${Hosts} overview=${overview} />
      <${Functions} overview=${overview} />
  `;
}

/** @param {{ overview: Overview }} props */
function Functions({ overview: { functions, status } }) {
  const [search, setSearch] = useDraft("overview", "");
  const rows = functions.filter(({ name, binding }) =>
    `${name} ${binding ?? ""}`.toLowerCase().includes(search.toLowerCase())
  );
  const filter = html`
    <input type="search" aria-label="Filter functions" placeholder="Filter  ( / )" value=${search}
      onInput=${onValue(setSearch)} />
  `;
  const none = status === "ready"
    ? "There are no functions yet. Add a file to the functions folder, and it serves at once."
    : "The functions load once the host has reached the broker.";
  const table = { subject: "Function", rows, describe, columns: COLUMNS, last: "Last 2 min" };
  return html`
    <${Card} title="Functions" note=${filter}>
      ${rows.length > 0
        ? html`<${Table} ...${table} />`
        : html`<${Empty}>${functions.length > 0 ? "No function matches." : none}<//>`}
    <//>
  `;
}

/** @param {Summary} fn */
function describe(fn) {
  const { name, binding, file, trend } = fn;
  const about = binding ?? file;
  return {
    key: name,
    name: html`<a class="name" href=${
      linkTo(name)
    }>${name}</a><small title=${about}>${about}</small>`,
    state: html`<${States} fn=${fn} />`,
    last: html`<${Sparkline} trend=${trend} />`,
  };
}

/** @param {{ functions: Summary[], children?: View }} props `children` are further tiles. */
export function Totals({ functions, children }) {
  /**
   * Undefined if it is known for no function.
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
  const lately = "all hosts, last minute";
  return html`
    <div class="tiles">
      <${Tile} label="Calls" value=${rate(all.rate)} note=${lately} />
      <${Tile} label="Errors" value=${errorShare(all)} bad=${all.errors > 0} note=${lately} />
      <${Tile} label="In flight" value=${count(total((fn) => fn.inFlight))} note="all hosts" />
      <${Tile} label="Workers" value=${count(total((fn) => fn.workers))} note="all hosts" />
      <${Tile} label="Waiting" value=${count(total((fn) => fn.ready))} note="in the broker" />
      ${children}
      <${Tile} label="Dead letters" value=${count(dead)} bad=${!!dead} note="in the broker" />
    </div>
  `;
}
