// @ts-check
// Small pieces of the pages about runs.

import { counted, gist } from "./format.js";
import { Body } from "./parts.js";
import { html } from "./ui.js";

/** @import { BodyView } from "../admin/messages.ts" */
/** @import { RunError } from "../../workflow/view.ts" */

/** @type {Record<string, string>} For the states of runs and of their steps. */
export const TONES = {
  running: "accent",
  waiting: "second",
  retrying: "warn",
  done: "good",
  failed: "bad",
  undo_failed: "bad",
  timed_out: "warn",
  cancelled: "quiet",
  abandoned: "quiet",
};

/** A value of up to this many characters is shown whole. A longer one opens on a click. */
const BRIEF = 160;

/** @param {{ state: string }} props */
export function RunState({ state }) {
  return html`<span class="pill dot ${TONES[state]}">${state.replace("_", " ")}</span>`;
}

/** @param {{ value: BodyView }} props */
export function Value({ value }) {
  const { body, form, size } = value;
  if (form === "text" && body.length <= BRIEF) return html`<code>${body}</code>`;
  const start = form.endsWith("text") ? body.slice(0, BRIEF / 2) : "";
  return html`
    <details>
      <summary><code>${start}…</code> <span class="note">${counted(size, "byte")}</span></summary>
      <${Body} shown=${value} />
    </details>
  `;
}

/** @param {{ error: RunError }} props */
export function Failure({ error: { code, message, stack } }) {
  const line = html`<code class="bad">${code}: ${gist(message).slice(0, 2 * BRIEF)}</code>`;
  if (!stack && gist(message) === message && message.length <= 2 * BRIEF) return line;
  return html`
    <details>
      <summary>${line}</summary>
      <pre tabindex="0">${stack?.includes(message) ? stack : `${message}\n${stack ?? ""}`}</pre>
    </details>
  `;
}
