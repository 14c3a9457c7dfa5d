// @ts-check
// A page of dead letters. It is made anew for each query, so a button acts on the list it is under.

import { useData, withQuery } from "./api.js";
import { clock, count } from "./format.js";
import { ActionButton, Empty, onValue, Pending } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Listing } from "../admin/dead_listings.ts" */
/** @import { Row } from "../admin/messages.ts" */
/** @typedef {{ error: string, text: string, page: number }} Query */

/**
 * The letters that an action is for, fixed when its button is pressed.
 * @typedef {object} Choice
 * @property {{ ids: string[], body?: string } | { listed: { at: number } }} request
 * @property {number} size
 * @property {string} label Such as "2 selected".
 * @property {Query} query That of the list in which they were chosen.
 */

/**
 * @typedef {object} Props
 * @property {string} name
 * @property {Query} query
 * @property {(query: Query) => void} setQuery
 * @property {(id: string) => void} open
 * @property {(choice: Choice) => void} replay
 * @property {(choice: Choice) => void} purge
 */

const PAGE = 50;
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {Props} props */
export function DeadList({ name, query, setQuery, open, replay, purge }) {
  const { error: code, text, page } = query;
  const path = withQuery("dead", { name, error: code, text, zone: ZONE, page: `${page}` });
  /** @type {import("./api.js").Loaded<Listing>} */
  const { data, error } = useData(path);
  const [ticked, setTicked] = useState(/** @type {string[]} */ ([]));
  if (!data || error) return html`<${Pending} error=${error} />`;
  if (data.total === 0) return html`<${Empty}>There are no dead letters.</${Empty}>`;

  const { letters, matching } = data;
  const keys = keysOf(letters, data.at);
  const ids = letters.filter((_, index) => ticked.includes(keys[index])).map(({ id }) => id);
  const selected = { request: { ids }, size: ids.length, label: `${ids.length} selected`, query };
  const listed = { at: data.at };
  const all = { request: { listed }, size: matching, label: `all ${count(matching)}`, query };

  /** @param {string} key */
  const tick = (key) =>
    setTicked(ticked.includes(key) ? ticked.filter((it) => it !== key) : [...ticked, key]);
  /** @param {Choice} choice */
  const buttons = (choice) => {
    const { size, label } = choice;
    const replayThem = () => (setTicked([]), replay(choice));
    return html`
      <${ActionButton} class="primary" disabled=${!size}
        onPress=${replayThem}>Replay ${label}</${ActionButton}>
      <${ActionButton} class="danger" disabled=${!size} onPress=${() =>
        purge(choice)}>Purge ${label}</${ActionButton}>
    `;
  };
  /** @param {number} page */
  const turn = (page) => () => setQuery({ ...query, page });
  const narrow = onValue((error) => setQuery({ ...query, error, page: 0 }));
  const options = [...new Map([[code, 0], ...data.codes])].map(([code, n]) =>
    code && html`<option value=${code}>${code} (${n})</option>`
  );
  const range = `${page * PAGE + 1} to ${page * PAGE + letters.length} of ${count(matching)}`;
  return html`
    <div class="bar padded">
      ${buttons(selected)}
      <span class="grow" />
      <select aria-label="Error code" value=${code} onChange=${narrow}>
        <option value="">Every error</option>
        ${options}
      </select>
      ${buttons(all)}
    </div>
    <${Table} ...${{ letters, keys, ticked, tick, open }} />
    ${(page > 0 || matching > PAGE) && html`
      <div class="bar padded">
        <button disabled=${page === 0} onClick=${turn(page - 1)}>Older</button>
        <button disabled=${matching <= (page + 1) * PAGE} onClick=${turn(page + 1)}>Newer</button>
        <span class="note">${range}</span>
      </div>
    `}
  `;
}

/**
 * A name for each row's tick. Identical letters share an id, so the tick on one of those holds only
 * in the list that was read `at` that time. In a later list it might stand for its twin.
 * @param {Row[]} letters
 * @param {number} at
 */
function keysOf(letters, at) {
  return letters.map(({ id }, index) =>
    letters.some((other, place) => other.id === id && place !== index) ? `${at} ${index}` : id
  );
}

/** @param {{ letters: Row[], keys: string[], ticked: string[], tick(key: string): void, open(id: string): void }} props */
function Table({ letters, keys, ticked, tick, open }) {
  if (letters.length === 0) return html`<${Empty}>No dead letter matches.</${Empty}>`;
  const rows = letters.map(({ id, failedAt, error, errorMessage, preview }, index) => {
    const key = keys[index];
    const box = { type: "checkbox", checked: ticked.includes(key), onChange: () => tick(key) };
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
