// @ts-check
// Exchanges, keys, queues and functions, from left to right.

import { count, linkTo, rate } from "./format.js";
import { Card, Empty } from "./parts.js";
import { html } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views.ts" */
/** @typedef {{ from: string, about: string, key: string, y: number, to: number }} Edge */

const LINE = 28;
const BOX = { width: 210, height: 46 };
const X = { source: 16, key: 340, queue: 640, function: 910, end: 1136 };

/** @param {string} text @param {number} most */
const cut = (text, most) => text.length > most ? `${text.slice(0, most - 1)}…` : text;

/**
 * Gives each function a row, and puts each source level with the middle of its keys.
 * @param {Summary[]} functions
 */
function layOut(functions) {
  /** @param {Summary} it */
  const order = ({ routes }) => routes[0] ? `${routes[0].kind} ${routes[0].from}` : "z";
  let bottom = 40;
  /** @type {Edge[]} */
  const edges = [];
  const rows = functions.toSorted((a, b) => order(a).localeCompare(order(b))).map((it) => {
    const routes = it.routes.length > 0
      ? it.routes
      : [{ kind: "exchange", from: "Default exchange", type: "direct", key: it.queue ?? "" }];
    const height = Math.max(BOX.height, routes.length * LINE) + 14;
    const to = bottom + height / 2;
    bottom += height;
    edges.push(...routes.map(({ kind, from, type = "", key }, index) => (
      {
        from,
        about: `${type} ${kind}`.trim(),
        key,
        to,
        y: to + (index - (routes.length - 1) / 2) * LINE,
      }
    )));
    return { it, y: to };
  });
  let free = 0;
  const sources = [
    ...Map.groupBy(edges, ({ from, about }) => `${about.split(" ").at(-1)} ${from}`).values(),
  ]
    .map((edges) => ({ edges, y: edges.reduce((sum, { y }) => sum + y, 0) / edges.length }))
    .sort((a, b) => a.y - b.y)
    .map(({ edges, y }) => ({ edges, y: free = Math.max(y, free + BOX.height + 10) }));
  return { rows, sources, height: Math.max(bottom, free + BOX.height) + 8 };
}

/** @param {{ host: Overview }} props */
export function RoutingPage({ host }) {
  const { rows, sources, height } = layOut(host.functions.filter(({ queue }) => queue));
  const heads = {
    source: "From",
    key: "Key",
    queue: "Queue (whole queue)",
    function: "Function (this host)",
  };
  return html`
    <h1 class="unseen">Routing</h1>
    <${Card} title="Routing"
      note="As config states it. Every queue can also be reached by its name">
      ${rows.length === 0 ? html`<${Empty}>No function has loaded.</${Empty}>` : html`
        <div class="pan" tabindex="0" role="region" aria-label="Routes">
          <svg class="routing" viewBox="0 0 ${X.end} ${height}">
            ${Object.entries(heads).map(([column, text]) =>
              html`<text class="note" x=${X[/** @type {keyof X} */ (column)]} y="26">${text}</text>`
            )}
            ${sources.map((source) => html`<${Source} ...${source} />`)}
            ${rows.map((row) => html`<${Consumer} ...${row} />`)}
          </svg>
        </div>
      `}
    </${Card}>
  `;
}

/** @param {{ edges: Edge[], y: number }} props */
function Source({ edges, y: start }) {
  const left = X.source + BOX.width;
  const right = X.queue - 60;
  return html`
    <g class="source">
      ${edges.map(({ key, y, to }) =>
        html`
          <path
            d="M${left},${start}C${left + 60},${start} ${X.key - 60},${y} ${X
              .key},${y}H${right}C${right + 30},${y} ${right + 30},${to} ${X.queue},${to}" />
          ${key && html`
            <g class="key">
              <title>${key}</title>
              <rect x=${X.key} y=${y - 11} width=${cut(key, 30).length * 7.3 +
                18} height="22" rx="11" />
              <text x=${X.key + 9} y=${y + 4}>${cut(key, 30)}</text>
            </g>
          `}
        `
      )}
      <${Box} x=${X.source} y=${start} name=${edges[0].from} about=${edges[0].about} />
    </g>
  `;
}

/** @param {{ it: Summary, y: number }} props */
function Consumer({ it: { name, queue, ready, dead, state, lastMinute }, y }) {
  return html`
    <path class=${lastMinute.rate > 0 ? "busy" : ""} d="M${X.queue + BOX.width},${y}H${X
      .function}m-7,-5l7,5l-7,5" />
    <${Box} x=${X.queue} y=${y} name=${queue} bad=${!!dead}
      about="${count(ready)} waiting${dead ? ` · ${count(dead)} dead` : ""}" />
    <a href=${linkTo(name)} aria-label=${name}>
      <${Box} x=${X.function} y=${y} name=${name} bad=${state === "failing" ||
        lastMinute.errors > 0}
        about="${state} · ${rate(lastMinute.rate)}${lastMinute.errors > 0 ? " · errors" : ""}" />
    </a>
  `;
}

/** @param {{ x: number, y: number, name: string, about: string, bad?: boolean }} props */
function Box({ x, y, name, about, bad }) {
  return html`
    <g class="box" transform="translate(${x} ${y - BOX.height / 2})">
      <title>${name}</title>
      <rect ...${BOX} rx="8" />
      <text x="12" y="19" class="name">${cut(name, 23)}</text>
      <text x="12" y="36" class="note ${bad ? "bad" : ""}">${about}</text>
    </g>
  `;
}
