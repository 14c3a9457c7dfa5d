// @ts-check

import { Activity } from "./activity.js";
import { ask, at, useAction, useData } from "./api.js";
import { DeadLetters } from "./dead.js";
import { count, linkTo } from "./format.js";
import { Log } from "./log.js";
import { Totals } from "./overview.js";
import { ActionButton, Card, Empty, Facts, Outcome, Pending, State } from "./parts.js";
import { TrialForm } from "./trial.js";
import { TroubleRow, troublesOf } from "./trouble.js";
import { html } from "./ui.js";

/** @import { Detail, Overview, Summary } from "../admin/views.ts" */

const TABS = [["", "Activity"], ["dead", "Dead letters"], ["try", "Try it"], ["config", "Config"]];

/** @param {{ host: Overview, name: string, tab: string }} props */
export function FunctionPage({ host: { functions, now }, name, tab }) {
  const it = functions.find((other) => other.name === name);
  const action = useAction();
  if (!it) return html`<${Empty}>This host has no function named ${name}.</${Empty}>`;
  const paused = it.state === "paused";
  const toggle = () =>
    action.run(async () => void await ask(at(paused ? "resume" : "pause", { name }), {}));
  const label = `${paused ? "Resume" : "Pause"} on this host`;
  const troubles = troublesOf(it, now).filter(({ text }) => text);
  return html`
    <div class="bar">
      <div class="grow">
        <div class="bar"><h1>${name}</h1><${State} state=${it.state} /></div>
        <p class="note">${it.file}${it.binding && ` · ${it.binding}`}</p>
      </div>
      <${Outcome} action=${action} />
      ${it.queue && html`<${ActionButton} onPress=${toggle}>${label}</${ActionButton}>`}
    </div>
    ${troubles.length > 0 &&
      html`<div class="card">${
        troubles.map((trouble) => html`<${TroubleRow} it=${it} trouble=${trouble} />`)
      }</div>`}
    ${it.queue ? html`<${Tabs} it=${it} tab=${tab} now=${now} />` : html`<${Log} name=${name} />`}
  `;
}

/** @param {{ it: Summary, tab: string, now: number }} props */
function Tabs({ it, tab, now }) {
  const { name, dead } = it;
  /** @type {import("./api.js").Reading<Detail>} */
  const { data: detail, error } = useData(at("function", { name }), 2000);
  const panel = () => {
    if (tab === "dead") return html`<${DeadLetters} name=${name} />`;
    if (!detail) return html`<${Pending} error=${error} />`;
    if (tab === "try") return html`<${TrialForm} name=${name} example=${detail.example} />`;
    if (tab !== "config") return html`<${Activity} it=${it} detail=${detail} now=${now} />`;
    return html`
      <div class="columns">
        <${Card} title="Effective config" note="with defaults">
          <div class="form">
            <${Facts} rows=${detail.config} />
          </div>
          </${Card}>
          <${Card} title="Permissions" note="variables by name only">
            <div class="form">
              <${Facts} rows=${detail.permissions} />
            </div>
            </${Card}>
            </div>
    `;
  };
  return html`
    <${Totals} functions=${[it]} />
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
