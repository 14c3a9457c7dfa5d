// @ts-check

import { Activity } from "./activity.js";
import { callApi, useAction, useData, withQuery } from "./api.js";
import { FunctionAlerts } from "./attention.js";
import { DeadLetters } from "./dead.js";
import { count, linkTo } from "./format.js";
import { Log } from "./log.js";
import { Totals } from "./overview.js";
import { ActionButton, Card, Empty, FieldList, Outcome, Pending, States } from "./parts.js";
import { RunCounts } from "./runs.js";
import { TryIt } from "./try_it.js";
import { html } from "./ui.js";

/** @import { Detail } from "../admin/views/detail.ts" */
/** @import { Overview, Summary } from "../admin/views/overview.ts" */

const TABS = [["", "Activity"], ["dead", "Dead letters"], ["try", "Try it"], ["config", "Config"]];

/** @param {{ overview: Overview, name: string, tab: string }} props */
export function FunctionPage({ overview, name, tab }) {
  const fn = overview.functions.find((other) => other.name === name);
  const action = useAction();
  if (!fn) return html`<${Empty}>No host has a function named ${name}.<//>`;
  const paused = fn.instances.some(({ state }) => state === "paused");
  const toggle = () =>
    action.run(async () => {
      await callApi(withQuery(paused ? "resume" : "pause", { name }), {});
    });
  const label = `${paused ? "Resume" : "Pause"} on all hosts`;
  return html`
    <div class="bar">
      <div class="grow">
        <div class="bar"><h1>${name}</h1><${States} fn=${fn} /></div>
        <p class="note">${fn.file}${fn.binding && ` · ${fn.binding}`}</p>
      </div>
      <${Outcome} action=${action} />
      ${fn.queue && html`<${ActionButton} onPress=${toggle}>${label}<//>`}
    </div>
    <${FunctionAlerts} fn=${fn} overview=${overview} />
    ${fn.queue
      ? html`<${Tabs} fn=${fn} tab=${tab} now=${overview.now} />`
      : html`<${Log} name=${name} />`}
  `;
}

/** @param {{ fn: Summary, tab: string, now: number }} props */
function Tabs({ fn, tab, now }) {
  const { name, dead } = fn;
  /** @type {import("./api.js").Loaded<Detail>} */
  const { data: detail, error } = useData(withQuery("function", { name }), 2000);
  const panel = () => {
    if (tab === "dead") return html`<${DeadLetters} name=${name} />`;
    if (!detail) return html`<${Pending} error=${error} />`;
    if (tab === "try") return html`<${TryIt} name=${name} example=${detail.example} />`;
    if (tab === "config") return html`<${Config} detail=${detail} />`;
    return html`<${Activity} fn=${fn} detail=${detail} now=${now} />`;
  };
  const badge = !!dead && html`<span class="pill bad">${count(dead)}</span>`;
  return html`
    <${Totals} functions=${[fn]} />
    ${fn.runs && html`
      <div class="card run-counts">
        <${RunCounts} fn=${fn} />
      </div>
    `}
    <nav class="tabs" aria-label="Function">
      ${TABS.map(([key, label]) =>
        html`
          <a href=${linkTo(name, key)} aria-current=${key === tab ? "page" : undefined}>
            ${label}${key === "dead" && badge}
          </a>
        `
      )}
    </nav>
    ${panel()}
  `;
}

/** @param {{ detail: Detail }} props */
function Config({ detail: { host, config, permissions } }) {
  return html`
    <div class="columns">
      <${Card} title="Effective config" note="with defaults, on ${host}">
        <div class="form">
          <${FieldList} rows=${config} />
        </div>
        <//>
        <${Card} title="Permissions" note="variables by name only">
          <div class="form">
            <${FieldList} rows=${permissions} />
          </div>
          <//>
          </div>
  `;
}
