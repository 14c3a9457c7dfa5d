// @ts-check
// A table of calls, and the dialog that tells all that is known of one.

import { clock, duration, gist, shortHost } from "./format.js";
import { AttemptLog } from "./log.js";
import { Dialog, FieldList } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Call } from "../admin/views/calls.ts" */
/** @import { View } from "./ui.js" */

const FATES = {
  retried: "will be retried",
  error_reply: "error reply",
  dead_letter: "dead letter",
};

/**
 * @template {Call} Row
 * @param {{ calls: Row[], first?: [label: string, cell: (call: Row) => View] }} props
 *   `first` is a column to put before the others.
 */
export function CallTable({ calls, first }) {
  const [opened, open] = useState(/** @type {Call | undefined} */ (undefined));
  const rows = calls.map((call) =>
    html`
      <tr>
        ${first && html`<th scope="row" class="tight">${first[1](call)}</th>`}
        <td class="tight">
          <button class="link" onClick=${() => open(call)}>${clock(call.at)}</button>
        </td>
        <td class="wide"><${CallOutcome} call=${call} /></td>
        <td class="number">${call.attempt}</td>
        <td class="number">${duration(call.duration)}</td>
      </tr>
    `
  );
  return html`
    <table>
      <thead>
        <tr>
          ${first && html`<th>${first[0]}</th>`}
          <th>Ended</th>
          <th>Outcome</th>
          <th class="number">Attempt</th>
          <th class="number">Duration</th>
        </tr>
      </thead>
      <tbody>${rows}</tbody>
    </table>
    ${opened && html`<${CallDialog} call=${opened} onClose=${() => open(undefined)} />`}
  `;
}

/** @param {{ call: Call }} props */
function CallOutcome({ call: { failure, request, messageId, host } }) {
  const about = [request ? "request" : "event", failure && FATES[failure.fate], shortHost(host)];
  return html`
    <div class="cut">
      <span class="pill ${failure ? "bad" : "good"}">${failure?.code ?? "ok"}</span>
      <span class="note"> ${[...about, messageId].filter(Boolean).join(" · ")}</span>
    </div>
    ${failure && html`<code class="clamp">${gist(failure.message)}</code>`}
  `;
}

/** @param {{ call: Call, onClose(): void }} props */
function CallDialog({ call, onClose }) {
  const { function: name, host, messageId, correlationId, traceId, spanId, failure } = call;
  const trace = traceId &&
    html`<a class="accent" href="#/trace/${traceId}" onClick=${onClose}>${traceId}</a>`;
  const rows = Object.entries({ host, messageId, correlationId, trace, "error id": failure?.id });
  return html`
    <${Dialog} title="${name} at ${clock(call.at)}" onClose=${onClose}>
      <div class="form">
        ${failure && html`<pre class="bad" tabindex="0">${failure.stack ?? failure.message}</pre>`}
        <${FieldList} rows=${rows.filter(([, value]) => value)} />
      </div>
      ${spanId && html`<${AttemptLog} name=${name} spanId=${spanId} />`}
    <//>
  `;
}
