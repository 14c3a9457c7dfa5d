// @ts-check
// Shows alerts: in brief on the overview, and in full on a function's page.

import { functionAlertsOf, hostAlertsOf } from "./alerts.js";
import { counted, gist, linkTo, placeIn } from "./format.js";
import { Card } from "./parts.js";
import { html } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views/overview.ts" */
/** @import { Alert } from "./alerts.js" */
/** @import { View } from "./ui.js" */

/** @param {Alert[]} alerts */
const toneOf = (alerts) => alerts.some(({ tone }) => tone === "bad") ? "bad" : "warn";

/** @param {{ overview: Overview }} props */
export function NeedsAttention({ overview: { hosts, functions, now } }) {
  const ofHosts = hosts.map((host) => ({
    key: `host ${host.name}`,
    subject: html`<b class="name">${host.name}</b>`,
    alerts: hostAlertsOf(host),
  }));
  const ofFunctions = functions.map((fn) => ({
    key: `function ${fn.name}`,
    subject: html`<a class="name" href=${linkTo(fn.name)}>${fn.name}</a>`,
    alerts: functionAlertsOf(fn, now),
    action: !!fn.dead &&
      html`<a class="button" href=${linkTo(fn.name, "dead")}>${
        counted(fn.dead, "dead letter")
      }</a>`,
  })).filter(({ alerts }) => alerts.length > 0);
  const rows = [...ofHosts.filter(({ alerts }) => alerts.length > 0), ...ofFunctions]
    .sort((a, b) => toneOf(a.alerts).localeCompare(toneOf(b.alerts)));
  const note = ofFunctions.length > 0 && `${ofFunctions.length} of ${functions.length} functions`;
  return rows.length > 0 && html`
    <${Card} title="Needs attention" note=${note}>
      <div class="alerts">${rows.map((row) => html`<${Row} brief ...${row} />`)}</div>
      <//>
  `;
}

/** @param {{ fn: Summary, overview: Overview }} props */
export function FunctionAlerts({ fn, overview: { hosts, now } }) {
  const rows = [
    ...hosts.map((host) => ({
      subject: html`<b class="name">${host.name}</b>`,
      alerts: hostAlertsOf(host),
    })),
    { alerts: functionAlertsOf(fn, now) },
  ].filter(({ alerts }) => alerts.length > 0);
  return rows.length > 0 &&
    html`<div class="card alerts">${rows.map((row) => html`<${Row} ...${row} />`)}</div>`;
}

/** @param {{ subject?: View, alerts: Alert[], action?: View, brief?: boolean }} props */
function Row({ subject, alerts, action, brief }) {
  const items = alerts.map((alert, index) =>
    html`<${Item} ...${{ alert, brief }} subject=${index === 0 && subject} />`
  );
  const links = alerts.map(({ link }) =>
    link && html`<a class="button" href=${link[1]}>${link[0]}</a>`
  );
  return html`<article class="alert ${
    toneOf(alerts)
  }"><div>${items}</div>${links}${action}</article>`;
}

/** @param {{ subject?: View, alert: Alert, brief?: boolean }} props */
function Item({ subject, alert: { tone, headline, text = "", stack, hosts }, brief }) {
  const shown = brief ? gist(text) : text;
  const place = placeIn(stack) ?? placeIn(text);
  const where = place && !shown.includes(place) && html`<span class="note"> at ${place}</span>`;
  const onHosts = hosts && html`<span class="note"> on ${hosts.join(", ")}</span>`;
  return html`
    <p>${subject}<span class=${tone}>${headline}</span>${onHosts}</p>
    ${text && html`<code class=${brief ? "clamp" : ""}>${shown}${where}</code>`}
    ${stack && !brief && html`
      <details class="note">
        <summary>Stack</summary>
        <pre tabindex="0">${stack}</pre>
      </details>
    `}
  `;
}
