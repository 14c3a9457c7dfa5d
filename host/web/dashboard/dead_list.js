// @ts-check
// A page of dead letters. It is mounted anew for each query, so no button shows while its list loads.

import { useData, withQuery } from "./api.js";
import { clock, count } from "./format.js";
import { ActionButton, Empty, onValue, Pending } from "./parts.js";
import { html } from "./ui.js";

/** @import { ListedRow, Listing } from "../admin/dead/listings.ts" */
/** @typedef {{ error: string, text: string, page: number }} Query */
/** @typedef {Map<string, string>} Ticks The ids of the ticked letters, by their rows' keys. */

/**
 * The letters that an action is for, fixed when its button is pressed.
 * @typedef {object} Choice
 * @property {{ ids: string[], body?: string } | { listed: { at: number } }} request
 * @property {number} size
 * @property {string} label Such as "2 selected".
 * @property {Query} query The filter of the list in which they were chosen.
 */

/**
 * @typedef {object} Props
 * @property {string} name
 * @property {Query} query
 * @property {(filter: Partial<Query>) => void} narrow
 * @property {(page: number) => void} turnTo
 * @property {Ticks} ticks
 * @property {(ticks: Ticks) => void} setTicks
 * @property {(id: string) => void} open
 * @property {(choice: Choice) => void} replay
 * @property {(choice: Choice) => void} purge
 */

const PAGE = 50;
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {Props} props */
export function DeadList({ name, query, narrow, turnTo, ticks, setTicks, open, replay, purge }) {
  const { error: code, text } = query;
  const path = withQuery("dead", { name, error: code, text, zone: ZONE, page: `${query.page}` });
  /** @type {import("./api.js").Loaded<Listing>} */
  const { data, error } = useData(path);
  if (!data || error) return html`<${Pending} error=${error} />`;
  if (data.total === 0) return html`<${Empty}>There are no dead letters.<//>`;

  const { letters, matching, page } = data;
  // With several pages, a ticked letter that is not on this one may be on another.
  const isListed = (/** @type {string} */ key) =>
    matching > PAGE || letters.some((letter) => letter.key === key);
  const ids = [...ticks].filter(([key]) => isListed(key)).map(([, id]) => id);
  const selected = { request: { ids }, size: ids.length, label: `${ids.length} selected`, query };
  const listed = { at: data.at };
  const all = { request: { listed }, size: matching, label: `all ${count(matching)}`, query };

  /** @param {ListedRow} letter */
  const tick = ({ key, id }) => {
    const next = new Map(ticks);
    if (!next.delete(key)) next.set(key, id);
    setTicks(next);
  };
  /** @param {Choice} choice */
  const buttons = (choice) => {
    const { size, label } = choice;
    return html`
      <${ActionButton} class="primary" disabled=${!size} onPress=${() =>
        replay(choice)}>Replay ${label}<//>
      <${ActionButton} class="danger" disabled=${!size} onPress=${() =>
        purge(choice)}>Purge ${label}<//>
    `;
  };
  const chooseCode = onValue((error) => narrow({ error }));
  const options = [...new Map([[code, 0], ...data.codes])].map(([code, n]) =>
    code && html`<option value=${code}>${code} (${n})</option>`
  );
  const range = `${page * PAGE + 1} to ${page * PAGE + letters.length} of ${count(matching)}`;
  return html`
    <div class="bar padded">
      ${buttons(selected)}
      ${ids.length > 0 && html`<button onClick=${() => setTicks(new Map())}>Untick all</button>`}
      <span class="grow" />
      <select aria-label="Error code" value=${code} onChange=${chooseCode}>
        <option value="">Every error</option>
        ${options}
      </select>
      ${buttons(all)}
    </div>
    <${Table} ...${{ letters, ticks, tick, open }} />
    ${matching > PAGE && html`
      <div class="bar padded">
        <button disabled=${page === 0} onClick=${() => turnTo(page - 1)}>Older</button>
        <button disabled=${matching <= (page + 1) * PAGE} onClick=${() =>
          turnTo(page + 1)}>Newer</button>
        <span class="note">${range}</span>
      </div>
    `}
  `;
}

/** @param {Pick<Props, "ticks" | "open"> & { letters: ListedRow[], tick(letter: ListedRow): void }} props */
function Table({ letters, ticks, tick, open }) {
  if (letters.length === 0) return html`<${Empty}>No dead letter matches.<//>`;
  const rows = letters.map((letter) => {
    const { key, id, failedAt, error, errorMessage = "", preview } = letter;
    const box = { type: "checkbox", checked: ticks.has(key), onChange: () => tick(letter) };
    const code = error && html`<span class="pill bad">${error}</span>`;
    return html`
      <tr>
        <td><input aria-label="Select ${id}" ...${box} /></td>
        <td><button class="link" onClick=${() => open(id)}>${id}</button></td>
        <td class="quiet tight">${clock(failedAt)}</td>
        <td class="wide half">
          <div class="cut">${code} ${errorMessage}</div>
        </td>
        <td class="wide half"><code class="cut quiet">${preview}</code></td>
      </tr>
    `;
  });
  return html`
    <table class="letters">
      <thead>
        <tr>
          <th><span class="unseen">Select</span></th>
          <th>Id</th>
          <th>Failed</th>
          <th>Error</th>
          <th>Body</th>
        </tr>
      </thead>
      <tbody>${rows}</tbody>
    </table>
  `;
}
