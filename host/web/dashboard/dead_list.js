// @ts-check
// A page of dead letters. It is made anew for each query, so a button acts on the list it is under.

import { at, useData } from "./api.js";
import { clock, count } from "./format.js";
import { Letter } from "./letter.js";
import { closeDialog, Dialog, Empty, into, Pending } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Filter } from "../../broker/dead_queue.ts" */
/** @import { Listing, Row } from "../admin/messages.ts" */
/** @typedef {(verb: "replay" | "purge", choice: Filter & { body?: string }) => void} Act */
/** @typedef {{ error: string, text: string, page: number }} Query */

const PAGE = 50;

/** @param {{ name: string, query: Query, setQuery(query: Query): void, act: Act }} props */
export function DeadList({ name, query, setQuery, act }) {
  const { error: code, text, page } = query;
  /** @type {import("./api.js").Reading<Listing>} */
  const { data, error } = useData(at("dead", { name, error: code, text, page: `${page}` }));
  const [ticked, setTicked] = useState(/** @type {string[]} */ ([]));
  const [opened, setOpened] = useState("");
  const [purging, setPurging] = useState(false);
  if (!data || error) return html`<${Pending} error=${error} />`;
  if (data.total === 0) return html`<${Empty}>There are no dead letters.</${Empty}>`;

  const { letters, matching, total, seen } = data;
  const ids = ticked.filter((id) => letters.some((letter) => letter.id === id));
  const all = { error: code || undefined, text: text || undefined, listed: { at: data.at, total } };
  const choice = ids.length > 0 ? { ids } : all;
  const amount = code || text
    ? `${count(matching)}${seen < total ? " or more" : ""}`
    : count(total);
  const chosen = ids.length > 0 ? `${ids.length} selected` : `all ${amount}`;

  const replay = () => act("replay", choice);
  const purge = () => act("purge", choice);
  const confirm = () => setPurging(true);
  const close = () => (setOpened(""), setPurging(false));
  /** @param {string} [body] */
  const replayOpened = (body) => act("replay", { ids: [opened], body });
  /** @param {string} id */
  const tick = (id) => setTicked(ids.includes(id) ? ids.filter((it) => it !== id) : [...ids, id]);
  /** @param {number} page */
  const turn = (page) => () => setQuery({ ...query, page });
  const narrow = into((error) => setQuery({ ...query, error, page: 0 }));
  const options = [...new Map([[code, 0], ...data.codes])].map(([code, n]) =>
    code && html`<option value=${code}>${code} (${n}${seen < total && "+"})</option>`
  );
  return html`
    <div class="bar padded">
      <select aria-label="Error code" value=${code} onChange=${narrow}>
        <option value="">Every error</option>
        ${options}
      </select>
      <span class="grow" />
      <button class="primary" disabled=${!matching} onClick=${replay}>Replay ${chosen}</button>
      <button class="danger" disabled=${!matching} onClick=${confirm}>Purge ${chosen}</button>
    </div>
    <${Table} letters=${letters} ids=${ids} tick=${tick} open=${setOpened} />
    ${(page > 0 || matching > PAGE) && html`
      <div class="bar padded">
        <button disabled=${page === 0} onClick=${turn(page - 1)}>Older</button>
        <button disabled=${matching <= (page + 1) * PAGE} onClick=${turn(page + 1)}>Newer</button>
        <span class="note">${page * PAGE + 1} to ${page * PAGE + letters.length} of ${amount}</span>
      </div>
    `}
    ${opened &&
      html`<${Letter} name=${name} id=${opened} onClose=${close} onReplay=${replayOpened} />`}
    ${purging && html`<${Confirmation} ...${{ name, chosen, purge, close }} />`}
  `;
}

/** @param {{ name: string, chosen: string, purge(): void, close(): void }} props */
function Confirmation({ name, chosen, purge, close }) {
  /** @param {Event} event */
  const agree = (event) => (closeDialog(event), purge());
  return html`
    <${Dialog} title="Purge ${chosen}?" onClose=${close}>
      <div class="form">
        <p>This deletes these dead letters of <b>${name}</b> for good.</p>
        <p>Those that have arrived since the list was read stay.</p>
        <div class="bar"><button class="danger" onClick=${agree}>Delete for good</button></div>
      </div>
      </${Dialog}>
  `;
}

/** @param {{ letters: Row[], ids: string[], tick(id: string): void, open(id: string): void }} props */
function Table({ letters, ids, tick, open }) {
  if (letters.length === 0) return html`<${Empty}>No dead letter matches.</${Empty}>`;
  const rows = letters.map(({ id, failedAt, error, errorMessage, preview }) => {
    const box = { type: "checkbox", checked: ids.includes(id), onChange: () => tick(id) };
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
