// @ts-check

import { Activity } from "./activity.js";
import { callApi, useAction, useData, withQuery } from "./api.js";
import { DeadLetters } from "./dead.js";
import { count, linkTo } from "./format.js";
import { Log } from "./log.js";
import { Totals } from "./overview.js";
import { ActionButton, Card, Empty, FieldList, Outcome, Pending, State } from "./parts.js";
import { TryIt } from "./try_it.js";
import { AlertRow, alertsOf } from "./alerts.js";
import { html } from "./ui.js";

/** @import { Detail, Overview, Summary } from "../admin/views.ts" */

const TABS = [["", "Activity"], ["dead", "Dead letters"], ["try", "Try it"], ["config", "Config"]];

/** @param {{ host: Overview, name: string, tab: string }} props */
export function FunctionPage({ host: { functions, now }, name, tab }) {
  const fn = functions.find((other) => other.name === name);
  const action = useAction();
  if (!fn) return html`<${Empty}>This host has no function named ${name}.</${Empty}>`;
  const paused = fn.state === "paused";
  const toggle = () =>
    action.run(async () =>
      void await callApi(withQuery(paused ? "resume" : "pause", { name }), {})
    );
  const label = `${paused ? "Resume" : "Pause"} on this host`;
  const alerts = alertsOf(fn, now).filter(({ text }) => text);
  return html`
    <div class="bar">
      <div class="grow">
        <div class="bar"><h1>${name}</h1><${State} state=${fn.state} /></div>
        <p class="note">${fn.file}${fn.binding && ` · ${fn.binding}`}</p>
      </div>
      <${Outcome} action=${action} />
      ${fn.queue && html`<${ActionButton} onPress=${toggle}>${label}</${ActionButton}>`}
    </div>
    ${alerts.length > 0 &&
      html`<div class="card">${
        alerts.map((alert) => html`<${AlertRow} fn=${fn} alert=${alert} />`)
      }</div>`}
    ${fn.queue ? html`<${Tabs} fn=${fn} tab=${tab} now=${now} />` : html`<${Log} name=${name} />`}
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
    if (tab !== "config") return html`<${Activity} fn=${fn} detail=${detail} now=${now} />`;
    return html`
      <div class="columns">
        <${Card} title="Effective config" note="with defaults">
          <div class="form">
            <${FieldList} rows=${detail.config} />
          </div>
          </${Card}>
          <${Card} title="Permissions" note="variables by name only">
            <div class="form">
              <${FieldList} rows=${detail.permissions} />
            </div>
            </${Card}>
            </div>
    `;
  };
  return html`
    <${Totals} functions=${[fn]} />
    <nav class="tabs" aria-label="Function">
      ${TABS.map(([key, label]) =>
        html`
          <a href=${linkTo(name, key)} aria-current=${key === tab ? "page" : undefined}>
            ${label}${key === "dead" && !!dead && html`
              <span class="pill bad">${count(dead)}</span>
            `}
          </a>
        `
      )}
    </nav>
    ${panel()}
  `;
}
