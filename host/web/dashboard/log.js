// @ts-check

import { useData, withQuery } from "./api.js";
import { clock, shortHost } from "./format.js";
import { Card, Empty, onValue, Pending, Unanswered } from "./parts.js";
import { useDraft } from "./session.js";
import { html, useLayoutEffect, useRef, useState } from "./ui.js";

/** @import { LogPage } from "../admin/views/logs.ts" */
/** @import { Loaded } from "./api.js" */

const TONES = { debug: "quiet", info: "good", warn: "warn", error: "bad" };

/**
 * Follows the newest lines. Once the reader scrolls up or clicks in them, they stand still.
 * @param {{ name: string }} props "" gives the records that belong to no function.
 */
export function Log({ name }) {
  const [filter, setFilter] = useDraft(`log ${name}`, { text: "", level: "debug" });
  /** @type {Loaded<LogPage>} */
  const { data: live, error } = useData(withQuery("log", { name, ...filter }), 1000);
  const [held, setHeld] = useState(/** @type {LogPage | undefined} */ (undefined));
  const page = held ?? live;
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    if (!held) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [page, held]);

  const hold = () => setHeld(page);
  /** @param {Event} event */
  const onScroll = ({ target }) => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {Element} */ (target);
    if (scrollHeight - scrollTop - clientHeight > 8) hold();
  };
  /** @param {keyof typeof filter} key */
  const change = (key) =>
    onValue((value) => {
      setHeld(undefined);
      setFilter({ ...filter, [key]: value });
    });
  const controls = html`
    <div class="bar">
      ${held ? html`<button onClick=${() => setHeld(undefined)}>Follow</button>` : "live"}
      <select aria-label="Lowest level" value=${filter.level} onChange=${change("level")}>
        ${Object.keys(TONES).map((level) => html`<option value=${level}>${level} and up</option>`)}
      </select>
      <input type="search" aria-label="Search the log" placeholder="Search" maxlength="1000"
        value=${filter.text} onInput=${change("text")} />
    </div>
  `;
  const filtered = filter.text || filter.level !== "debug";
  return html`
    <${Card} title="Log" note=${controls}>
      <${Unanswered} hosts=${page?.unanswered} />
      ${!page && html`<${Pending} error=${error} />`}
      ${page?.lines.length === 0 &&
        html`<${Empty}>${filtered ? "No line matches." : "Nothing has been logged."}<//>`}
      ${!!page?.lines.length && html`
        <div class="log" role="region" aria-label="Log lines" tabindex="0" ref=${box}
          onScroll=${onScroll} onPointerDown=${hold} onFocusIn=${hold}>
          <${Lines} lines=${page.lines} />
        </div>
      `}
    <//>
  `;
}

/**
 * What one attempt logged.
 * @param {{ name: string, spanId: string }} props
 */
export function AttemptLog({ name, spanId }) {
  /** @type {Loaded<LogPage>} */
  const { data, error } = useData(withQuery("log", { name, text: spanId }));
  if (!data) return html`<${Pending} error=${error} />`;
  return html`
    <${Unanswered} hosts=${data.unanswered} />
    <div class="log">
      <${Lines} lines=${data.lines} />
      ${data.lines.length === 0 && html`<span class="quiet">No log line of it is kept.</span>`}
    </div>
  `;
}

/** @param {{ lines: LogPage["lines"] }} props */
function Lines({ lines }) {
  const severalHosts = lines.some(({ host }) => host !== lines[0].host);
  return lines.map(({ host, serial, time, level, message, fields, stack, failed }) => {
    const about = [fields, severalHosts && `host=${shortHost(host)}`].filter(Boolean).join(" ");
    const text = html`${message}${about && html`<span class="quiet"> ${about}</span>`}`;
    return html`
      <div key="${host} ${serial}" class=${failed ? "failed" : ""}>
        <time class="quiet">${clock(time)}</time><span class=${TONES[level]}>${level}</span>
        ${stack
          ? html`<details><summary>${text}</summary>${stack}</details>`
          : html`<span>${text}</span>`}
      </div>
    `;
  });
}
