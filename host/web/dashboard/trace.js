// @ts-check
// Follows one message: the calls that it caused on all hosts, each under the call that caused it.

import { refresh, useData, withQuery } from "./api.js";
import { CallTable } from "./calls.js";
import { counted, linkTo } from "./format.js";
import { Card, Empty, onSubmitted, Pending, Unanswered } from "./parts.js";
import { html } from "./ui.js";

/** @import { Trace } from "../admin/views/trace.ts" */

/** Deeper calls are indented no further, so that the rest of their rows stays in view. */
const MAX_INDENT = 12;

/** @param {{ id: string }} props */
export function TracePage({ id }) {
  const search = onSubmitted(({ id: sought }) => {
    if (sought.trim() === id) refresh();
    else location.hash = `#/trace/${encodeURIComponent(sought.trim())}`;
  });
  return html`
    <h1 class="unseen">Trace</h1>
    <${Card} title="Trace" note="recent calls on all hosts">
      <form class="bar padded" onSubmit=${search}>
        <input type="search" name="id" class="grow" aria-label="Id" defaultValue=${id}
          placeholder="A trace id, messageId or correlationId" />
        <button>Search</button>
      </form>
      ${id
        ? html`<${Tree} id=${id} />`
        : html`<${Empty}>Enter an id to see the calls that its message caused.<//>`}
    <//>
  `;
}

/** @param {{ id: string }} props */
function Tree({ id }) {
  /** @type {import("./api.js").Loaded<Trace>} */
  const { data, error } = useData(withQuery("trace", { id }));
  if (!data || error) return html`<${Pending} error=${error} />`;
  const { calls, truncated, unanswered } = data;
  /** @param {Trace["calls"][0]} call */
  const nameOf = ({ function: name, depth }) => {
    const indent = "   ".repeat(Math.min(depth, MAX_INDENT)).replace(/ {3}$/, "└─ ");
    return html`<span class="indent">${indent}</span><a class="name" href=${
      linkTo(name)
    }>${name}</a>`;
  };
  return html`
    <${Unanswered} hosts=${unanswered} />
    ${calls.length === 0 ? html`<${Empty}>No recent call has that id.<//>` : html`
      <div class="pan">
        <${CallTable} calls=${calls} first=${["Function", nameOf]} />
      </div>
    `}
    ${truncated &&
      html`<p class="note padded">Only ${counted(calls.length, "call")} are shown.</p>`}
  `;
}
