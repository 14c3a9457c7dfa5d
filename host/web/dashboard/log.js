// @ts-check

import { useData, withQuery } from "./api.js";
import { clock } from "./format.js";
import { Card, Empty, Pending } from "./parts.js";
import { html, useLayoutEffect, useRef } from "./ui.js";

/** @import { Line } from "../admin/log_buffer.ts" */

const TONES = { debug: "quiet", info: "good", warn: "warn", error: "bad" };

/**
 * Follows the end, unless the reader has scrolled up.
 * @param {{ name: string }} props "" is the host.
 */
export function Log({ name }) {
  /** @type {import("./api.js").Loaded<Line[]>} */
  const { data, error } = useData(withQuery("log", { name }), 1000);
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [data]);
  /** @param {Event} event */
  const onScroll = ({ target }) => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {Element} */ (target);
    following.current = scrollHeight - scrollTop - clientHeight < 8;
  };
  return html`
    <${Card} title="Log" note="this host, live">
      ${!data
        ? html`<${Pending} error=${error} />`
        : data.length === 0
        ? html`<${Empty}>Nothing has been logged.</${Empty}>`
        : html`
          <div class="log" role="region" aria-label="Log lines" tabindex="0" ref=${box}
            onScroll=${onScroll}>
            ${data.map((line) => html`<${Entry} key=${line.serial} line=${line} />`)}
          </div>
        `}
    </${Card}>
  `;
}

/** @param {{ line: Line }} props */
function Entry({ line: { time, level, message, fields, stack } }) {
  const text = html`${message}${fields && html`<span class="quiet"> ${fields}</span>`}`;
  return html`
    <div>
      <time class="quiet">${clock(time)}</time><span class=${TONES[level]}>${level}</span>
      ${stack
        ? html`<details><summary>${text}</summary>${stack}</details>`
        : html`<span>${text}</span>`}
    </div>
  `;
}
