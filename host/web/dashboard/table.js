// @ts-check
// The table of functions, of hosts, and of one function on each host.

import { count, duration, errorShare, rate } from "./format.js";
import { html } from "./ui.js";

/** @import { View } from "./ui.js" */
/** @import { Load } from "../admin/views/overview.ts" */

/**
 * @template Row
 * @typedef {[label: string, cell: (row: Row) => string, isAlarming?: (row: Row) => unknown]} Column
 */

/** @type {Column<Partial<Load>>[]} */
export const LOAD_COLUMNS = [
  ["In flight", (row) => count(row.inFlight)],
  ["Workers", (row) => count(row.workers)],
  ["Rate", (row) => rate(row.lastMinute?.rate)],
  ["Errors", (row) => errorShare(row.lastMinute), (row) => row.lastMinute?.errors],
  ["p50", (row) => duration(row.lastMinute?.p50)],
  ["p99", (row) => duration(row.lastMinute?.p99)],
];

/**
 * @template Row
 * @param {object} props
 * @param {string} props.subject What a row is, such as "Host".
 * @param {Row[]} props.rows
 * @param {(row: Row) => { key: string, name: View, state: View, last?: View }} props.describe
 * @param {Column<Row>[]} props.columns
 * @param {string} [props.last] The label of a last column that is not text.
 */
export function Table({ subject, rows, describe, columns, last }) {
  /** @param {Row} row */
  const cellsOf = (row) =>
    columns.map(([label, cell, isAlarming]) => {
      const tone = isAlarming?.(row) ? "bad" : /^(0(\/s|%)?|–)$/.test(cell(row)) ? "quiet" : "";
      return html`<td class="number ${tone}" data-label=${label}>${cell(row)}</td>`;
    });
  const body = rows.map((row) => {
    const parts = describe(row);
    return html`
      <tr key=${parts.key}>
        <th scope="row">${parts.name}</th>
        <td class="states">${parts.state}</td>
        ${cellsOf(row)}
        ${last && html`<td class="trend">${parts.last}</td>`}
      </tr>
    `;
  });
  const labels = [...columns.map(([label]) => label), ...last ? [last] : []];
  return html`
    <table class="figures">
      <thead>
        <tr>
          <th>${subject}</th><th>State</th>
          ${labels.map((label) => html`<th class="number">${label}</th>`)}
        </tr>
      </thead>
      <tbody>${body}</tbody>
    </table>
  `;
}
