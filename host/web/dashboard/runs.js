// @ts-check
// A workflow's runs: how many are in each state, a page of them, and the way to one.

import { useData, withQuery } from "./api.js";
import { clock, count, counted, gist, linkTo, linkToRuns, stepLabel } from "./format.js";
import { Card, Empty, onSubmitted, onValue, Pending } from "./parts.js";
import { Run } from "./run.js";
import { RunState, TONES } from "./run_parts.js";
import { html, useState } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views/overview.ts" */
/** @import { RunList } from "../admin/runs/api.ts" */
/** @import { RunSummary } from "../../workflow/view.ts" */

const FILTERS = /** @type {const} */ (
  ["running", "waiting", "done", "failed", "cancelled", "undo_failed"]
);

/** @param {{ overview: Overview, name: string, filter: string, id: string }} props */
export function RunsPage({ overview: { functions, now }, name, filter, id }) {
  const workflows = functions.filter(({ runs }) => runs);
  const fn = name ? workflows.find((other) => other.name === name) : workflows[0];
  if (!fn) return html`<${Empty}>No host has a workflow${name && ` named ${name}`}.<//>`;
  const choose = onValue((name) => location.hash = linkToRuns(name));
  const find = onSubmitted((fields) => location.hash = linkToRuns(fn.name, filter, fields.id));
  return html`
    <div class="bar">
      <h1 class="grow">Runs of <a class="name" href=${linkTo(fn.name)}>${fn.name}</a></h1>
      ${workflows.length > 1 && html`
        <select aria-label="Workflow" value=${fn.name} onChange=${choose}>
          ${workflows.map(({ name }) => html`<option value=${name}>${name}</option>`)}
        </select>
      `}
      <form class="bar find" onSubmit=${find}>
        <input type="search" name="id" aria-label="Run id" placeholder="A run's whole id  ( / )" />
        <button>Find</button>
      </form>
    </div>
    ${fn.state === "paused" && html`
      <p class="notice" role="status">
        This workflow is paused. No run goes on, and what you send waits in its queue.
      </p>
    `}
    <${ListOrRun} key=${`${filter} ${fn.name}`} ...${{ fn, filter, id, now }} />
  `;
}

/**
 * Links to a workflow's runs in each state, with their numbers.
 * @param {{ fn: Summary, current?: string }} props
 */
export function RunCounts({ fn: { name, runs }, current }) {
  /** @param {string} filter @param {string} label @param {import("./ui.js").View} [badge] */
  const link = (filter, label, badge) =>
    html`<a href=${linkToRuns(name, filter)} aria-current=${
      filter === current ? "page" : undefined
    }>${label} ${badge}</a>`;
  const links = FILTERS.map((filter) => {
    const number = runs?.counts?.[filter];
    const badge = html`<span class="pill ${number ? TONES[filter] : "quiet"}">${
      count(number)
    }</span>`;
    return link(filter, filter.replace("_", " "), badge);
  });
  return html`<nav class="tabs filters" aria-label="Runs by state">${
    link("", "All runs")
  }${links}</nav>`;
}

/**
 * The list's page is kept here, so that it outlasts a look at one run.
 * @param {{ fn: Summary, filter: string, id: string, now: number }} props
 */
function ListOrRun({ fn, filter, id, now }) {
  const { name } = fn;
  // The last run of each page before this one.
  const [before, setBefore] = useState(/** @type {RunSummary[]} */ ([]));
  if (id) return html`<${Run} key=${id} ...${{ name, filter, id, now }} />`;
  return html`
    <${RunCounts} fn=${fn} current=${filter} />
    <${Card} title="Runs" note="newest first">
      <${List} key=${before.length} ...${{ name, filter, before, setBefore }} />
      <//>
  `;
}

/**
 * @param {{ name: string, filter: string, before: RunSummary[], setBefore(runs: RunSummary[]): void }} props
 */
function List({ name, filter, before, setBefore }) {
  const last = before.at(-1);
  const path = withQuery("runs", {
    name,
    ...filter && { state: filter },
    ...last && { afterId: last.id, afterStarted: `${last.started}` },
  });
  // Finding failed undos can take a read of every failed and cancelled run, so it is not repeated.
  /** @type {import("./api.js").Loaded<RunList>} */
  const { data, error } = useData(path, filter === "undo_failed" ? undefined : 3000);
  if (!data || error) return html`<${Pending} error=${error} />`;
  const { runs, more } = data;
  const rows = runs.map((run) =>
    html`
      <tr key=${run.id}>
        <th scope="row">
          <a class="name cut" href=${linkToRuns(name, filter, run.id)}>${run.id}</a>
        </th>
        <td>
          <${RunState} state=${run.state} />
        </td>
        <td class="quiet tight">${clock(run.started)}</td>
        <td class="quiet tight ended">${clock(run.ended)}</td>
        <td class="wide">
          <${Note} run=${run} />
        </td>
      </tr>
    `
  );
  return html`
    ${runs.length === 0
      ? html`<${Empty}>${filter || last ? "No run matches." : "There are no runs."}<//>`
      : html`
        <table class="runs">
          <thead>
            <tr>
              <th>Id</th>
              <th>State</th>
              <th>Started</th>
              <th>Ended</th>
              <th>Note</th>
            </tr>
          </thead>
          <tbody>${rows}</tbody>
        </table>
      `}
    ${(last || more) && html`
      <div class="bar padded">
        <button disabled=${!last} onClick=${() => setBefore(before.slice(0, -1))}>Newer</button>
        <button disabled=${!more} onClick=${() =>
          setBefore([...before, ...runs.slice(-1)])}>Older</button>
        <span class="note">Page ${before.length + 1}</span>
      </div>
    `}
  `;
}

/** @param {{ run: RunSummary }} props */
function Note({ run: { state, error, waitsFor, failedUndos, unsentCause } }) {
  const text = state === "failed" && error
    ? `${error.code}: ${gist(error.message)}`
    : waitsFor.map(stepLabel).join(", ");
  return html`
    <div class="cut">
      ${failedUndos > 0 &&
        html`<span class="pill bad">${counted(failedUndos, "undo")} failed</span>${" "}`}
      ${unsentCause !== undefined && html`<span class="pill warn">unsent</span>${" "}`}
      <code>${text}</code>
    </div>
  `;
}
