// @ts-check
// One run: where it stands, what is wrong with it, and its timeline.

import { refresh, useData, withQuery } from "./api.js";
import { clock, count, counted, linkToRuns, stepLabel, stepName } from "./format.js";
import { Card, FieldList, Pending } from "./parts.js";
import { RunActions } from "./run_actions.js";
import { Failure, RunState, Value } from "./run_parts.js";
import { outlookOf, Timeline } from "./timeline.js";
import { html, useEffect, useState } from "./ui.js";

/** @import { RunPage, Some } from "../admin/runs/page.ts" */
/** @import { View } from "./ui.js" */

/** @param {{ name: string, filter: string, id: string, now: number }} props */
export function Run({ name, filter, id, now }) {
  const [query, setQuery] = useState(/** @type {Record<string, string>} */ ({}));
  const [interval, setInterval] = useState(2000);
  /** @type {import("./api.js").Loaded<RunPage>} */
  const { data: run, error } = useData(withQuery("runs/run", { name, id, ...query }), interval);
  // The host reads the whole history each time, so a long one is asked for less often.
  const thousands = Math.floor((run?.timeline.length ?? 0) / 1000);
  useEffect(() => setInterval(2000 * (1 + thousands)), [thousands]);

  const back = html`<a class="note name" href=${linkToRuns(name, filter)}>← Back to the list</a>`;
  if (!run || error?.status === 404) {
    return html`
      ${back}<div class="card">
        <${Pending} error=${error} />
      </div>
    `;
  }
  const facts = [
    ["started", clock(run.started)],
    ["ended", run.ended && clock(run.ended)],
    ["kept until", run.expires && clock(run.expires)],
    ["input", run.input?.size && html`<${Value} value=${run.input} />`],
    ["result", run.result?.size && html`<${Value} value=${run.result} />`],
    ["error", run.error && run.state !== "cancelled" && html`<${Failure} error=${run.error} />`],
  ];
  return html`
    ${back}
    ${error && html`<p class="notice" role="alert">${error.message}. This may be out of date.</p>`}
    <section class="card" aria-label="Run">
      <div class="form">
        <div class="bar run-head">
          <h2 class="run-id">${id}</h2><${RunState} state=${run.state} />
          <span class="grow" />
          ${thousands > 0 && html`<button onClick=${refresh}>Refresh</button>`}
          <${RunActions} name=${name} run=${run} />
        </div>
        <${FieldList} rows=${facts.filter(([, value]) => value)} />
      </div>
    </section>
    <${Standing} run=${run} now=${now} />
    <${Timeline} timeline=${run.timeline} running=${run.state === "running"}
      ...${{ now, query, setQuery }} />
  `;
}

/**
 * What the run still owes or waits for.
 * @param {{ run: RunPage, now: number }} props
 */
function Standing({ run: { undosFailed, unsent, unsentCause, waits, keptEvents }, now }) {
  /**
   * @template Item
   * @param {Some<Item>} some @param {string} tone @param {string} headline
   * @param {(item: Item) => [string, View]} rowOf @param {View} [about]
   */
  const part = ({ items, total }, tone, headline, rowOf, about) =>
    total > 0 && html`
      <article class="alert ${tone}">
        <div>
          <p><b class=${tone}>${headline}</b> <span class="note">${about}</span></p>
          <${FieldList} rows=${items.map(rowOf)} />
          ${total > items.length &&
            html`<p class="note">and ${count(total - items.length)} more</p>`}
        </div>
      </article>
    `;
  /** @param {{ at: number, value: RunPage["unsent"]["items"][0]["value"] }} item */
  const timed = ({ at, value }) =>
    html`<span class="quiet">${clock(at)}</span> <${Value} value=${value} />`;
  const parts = [
    part(
      undosFailed,
      "bad",
      `${counted(undosFailed.total, "undo")} failed`,
      (undo) => [stepName(undo), html`<${Failure} error=${undo.error} />`],
      "What these steps did still stands.",
    ),
    part(
      unsent,
      "warn",
      `${counted(unsent.total, "publication")} not sent`,
      (item) => [item.target, timed(item)],
      `${unsentCause}. The run keeps trying.`,
    ),
    part(waits, "second", "Waits for", (step) => [stepLabel(step), outlookOf(step, now)]),
    part(
      keptEvents,
      "quiet",
      `${counted(keptEvents.total, "event")} kept`,
      (event) => [event.name, timed(event)],
      "No wait has taken these.",
    ),
  ].filter(Boolean);
  return parts.length > 0 && html`<${Card} title="Outstanding">${parts}<//>`;
}
