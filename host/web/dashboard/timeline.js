// @ts-check
// A page of a run's steps, with what happened to the whole run between them.

import { clock, count, duration, stepName, uptime } from "./format.js";
import { Card, Empty } from "./parts.js";
import { Failure, RunState, TONES, Value } from "./run_parts.js";
import { html } from "./ui.js";

/** @import { Line, RunPage } from "../admin/runs/page.ts" */
/** @import { Incident, StepView } from "../../workflow/view.ts" */

const INCIDENTS = {
  cancel: ["quiet", "The run was told to cancel"],
  retry: ["accent", "The run was retried"],
  crash: ["bad", "The run lost its worker"],
  failure: ["bad", "The run failed"],
};

/**
 * @param {object} props
 * @param {RunPage["timeline"]} props.timeline
 * @param {boolean} props.running
 * @param {number} props.now
 * @param {Record<string, string>} props.query
 * @param {(query: Record<string, string>) => void} props.setQuery
 */
export function Timeline(
  { timeline: { lines, length, page, pages }, running, now, query, setQuery },
) {
  const toggle = () => setQuery(query.failures ? {} : { failures: "only" });
  const choice = html`
    <label><input type="checkbox" checked=${!!query
      .failures} onChange=${toggle} />Only failures</label>
  `;
  // The last page is asked for without a number, so that it follows a run that grows.
  const { page: _, ...filter } = query;
  /** @param {string} label @param {number} to */
  const turn = (label, to) =>
    html`<button disabled=${to === page || to < 0 || to >= pages} onClick=${() =>
      setQuery(to === pages - 1 ? filter : { ...filter, page: `${to}` })}>${label}</button>`;
  const items = lines.map((line) =>
    line.type === "incident"
      ? html`<${IncidentLine} key=${line.number} incident=${line} />`
      : html`<${StepLine} key=${line.number} step=${line} now=${now} />`
  );
  const none = query.failures ? "Nothing has failed." : "No step has been recorded.";
  return html`
    <${Card} title="Timeline" note=${choice}>
      ${pages > 1 && html`
        <div class="bar padded">
          ${turn("First", 0)}${turn("Earlier", page - 1)}${turn("Later", page + 1)}
          ${turn("Last", pages - 1)}
          <span class="note">
            ${`${count(lines[0].number)} to ${count(lines.at(-1)?.number)} of ${count(length)}`}
          </span>
        </div>
      `}
      ${items.length > 0 ? html`<ol class="timeline">${items}</ol>` : html`<${Empty}>${none}<//>`}
      ${running &&
        html`<p class="note padded">A step appears once its first attempt has ended.</p>`}
    <//>
  `;
}

/**
 * What an operation that has no outcome waits for, and until when.
 * @param {StepView<unknown>} step @param {number} now
 */
export function outlookOf({ type, state, until, target, attempts = 0 }, now) {
  const time = until && `${clock(until)} (${until > now ? `in ${uptime(until - now)}` : "due"})`;
  if (state === "retrying") return `attempt ${attempts + 1} at ${time}`;
  const when = time ? `until ${time}` : "with no timeout";
  if (type === "sleep") return when;
  return `${target ? `a reply from the ${target}` : "the event"}, ${when}`;
}

/** @param {{ incident: Incident }} props */
function IncidentLine({ incident: { name, at, error } }) {
  const [tone, text] = INCIDENTS[name];
  return html`
    <li class=${tone}>
      <time>${clock(at)}</time>
      <div><b>${text}</b>${error && html`<${Failure} error=${error} />`}</div>
    </li>
  `;
}

/** @param {{ step: Exclude<Line, Incident>, now: number }} props */
function StepLine({ step, now }) {
  const { state, started, ended, attempts = 0, failures = [], result, error, superseded } = step;
  const took = ended === undefined ? undefined : ended - started;
  const notes = [
    attempts > 1 && `${attempts} attempts`,
    took !== undefined && (took < 120_000 ? duration(took) : uptime(took)),
    (state === "waiting" || state === "retrying") && outlookOf(step, now),
    superseded && "set aside by a retry",
  ];
  const earlier = ended === undefined ? failures.slice(0, -1) : failures;
  return html`
    <li class=${superseded ? "quiet" : TONES[state]}>
      <time>${clock(started)}</time>
      <div>
        <p class="bar">
          <span><span class="quiet">${step.type}</span> <b>${stepName(
            step,
          )}</b></span> <${RunState} state=${state} />${" "}
          <span class="note">${notes.filter(Boolean).join(" · ")}</span>
        </p>
        ${result && html`<${Value} value=${result} />`}
        ${error && html`<${Failure} error=${error} />`}
        ${earlier.length > 0 && html`
          <details class="note">
            <summary>Earlier attempts</summary>
            ${earlier.map(({ at, code, message }) =>
              html`<p><code>${clock(at)} ${code}: ${message}</code></p>`
            )}
          </details>
        `}
      </div>
    </li>
  `;
}
