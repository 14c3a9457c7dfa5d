// @ts-check
// One function's dead letters. Each look takes and returns the messages, so this does not poll.

import { ask, at, refresh, useAction, useData } from "./api.js";
import { clock, count, counted } from "./format.js";
import { Letter } from "./letter.js";
import { Card, closeDialog, Dialog, Empty, into, Outcome, Pending } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Listing, Row } from "../admin/messages.ts" */
/** @typedef {{ ids?: string[], error?: string, text?: string, oldest?: number, body?: string }} Choice */

const PAGE = 50;

/** @param {{ name: string }} props */
export function DeadLetters({ name }) {
  const [query, setQuery] = useState({ error: "", text: "", page: 0 });
  const action = useAction();
  /** @param {"replay" | "purge"} verb @param {Choice} choice */
  const act = (verb, choice) =>
    action.run(async () => {
      const { count } = await ask(at(`dead/${verb}`, { name }), choice);
      setQuery({ ...query, page: 0 });
      return `${verb === "replay" ? "Replayed" : "Purged"} ${counted(count, "dead letter")}.`;
    });
  /** @param {SubmitEvent} event */
  const search = (event) => {
    event.preventDefault();
    const text = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("text"));
    if (text === query.text) refresh();
    else setQuery({ ...query, text, page: 0 });
  };
  return html`
    <${Card} title="Dead letters" note="whole queue, oldest first">
      <form class="bar padded" onSubmit=${search}>
        <input type="search" name="text" aria-label="Search dead letters"
          placeholder="Search id, error or body" />
        <button>Search</button>
        <button type="button" onClick=${refresh}>Refresh</button>
        <${Outcome} action=${action} />
      </form>
      <${Results} key=${JSON.stringify(query)} ...${{ name, query, setQuery, act }} />
      </${Card}>
  `;
}

/**
 * It is made anew for each query, so that a button never acts on another list than the one shown.
 * @template {{ error: string, text: string, page: number }} Query
 * @param {{ name: string, query: Query, setQuery(query: Query): void, act(verb: "replay" | "purge", choice: Choice): void }} props
 */
function Results({ name, query, setQuery, act }) {
  const { error: code, text, page } = query;
  /** @type {import("./api.js").Reading<Listing>} */
  const { data, error } = useData(at("dead", { name, error: code, text, page: `${page}` }));
  const [ticked, setTicked] = useState(/** @type {string[]} */ ([]));
  const [opened, setOpened] = useState("");
  const [purging, setPurging] = useState(false);
  if (!data || error) return html`<${Pending} error=${error} />`;
  if (data.total === 0) return html`<${Empty}>There are no dead letters.</${Empty}>`;

  const { letters, matching, total, seen, codes } = data;
  const ids = ticked.filter((id) => letters.some((letter) => letter.id === id));
  const choice = ids.length > 0
    ? { ids }
    : { error: code || undefined, text: text || undefined, oldest: total };
  const amount = seen < total && (code || text)
    ? `${count(matching)} or more`
    : count(seen < total ? total : matching);
  const chosen = ids.length > 0 ? `${ids.length} selected` : `all ${amount}`;
  /** @param {string} id */
  const tick = (id) =>
    setTicked(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  /** @param {number} page */
  const turn = (page) => () => setQuery({ ...query, page });
  return html`
    <div class="bar padded">
      <select aria-label="Error code" value=${code} onChange=${into((error) =>
        setQuery({ ...query, error, page: 0 })
      )}>
        <option value="">Every error</option>
        ${[...new Map([[code, 0], ...codes])].map(([code, n]) =>
          code && html`<option value=${code}>${code} (${n}${seen < total && "+"})</option>`
        )}
      </select>
      <span class="grow" />
      <button class="primary" disabled=${matching === 0} onClick=${() =>
        act("replay", choice)}>Replay ${chosen}</button>
      <button class="danger" disabled=${matching === 0} onClick=${() =>
        setPurging(true)}>Purge ${chosen}</button>
    </div>
    ${letters.length === 0 ? html`<${Empty}>No dead letter matches.</${Empty}>` : html`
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
        <tbody>${letters.map((letter) =>
          html`<${LetterRow} ...${{ letter, tick }} ticked=${
            ids.includes(letter.id)
          } open=${setOpened} />`
        )}</tbody>
      </table>
    `}
    ${(page > 0 || matching > PAGE) && html`
      <div class="bar padded">
        <button disabled=${page === 0} onClick=${turn(page - 1)}>Older</button>
        <button disabled=${matching <= (page + 1) * PAGE} onClick=${turn(page + 1)}>Newer</button>
        <span class="note">${page * PAGE + 1} to ${page * PAGE + letters.length} of ${amount}</span>
      </div>
    `}
    ${opened && html`
      <${Letter} name=${name} id=${opened} onClose=${() => setOpened("")}
        onReplay=${(/** @type {string=} */ body) => act("replay", { ids: [opened], body })} />
    `}
    ${purging && html`
      <${Dialog} title="Purge ${chosen}?" onClose=${() => setPurging(false)}>
        <div class="form">
          <p>This deletes these dead letters of <b>${name}</b> for good. Those that have arrived since the list was read stay.</p>
          <div class="bar"><button class="danger" onClick=${(
            /** @type {Event} */ event,
          ) => (closeDialog(event), act("purge", choice))}>Delete for good</button></div>
        </div>
        </${Dialog}>
    `}
  `;
}

/** @param {{ letter: Row, ticked: boolean, tick(id: string): void, open(id: string): void }} props */
function LetterRow({ letter: { id, failedAt, error, errorMessage, preview }, ticked, tick, open }) {
  return html`
    <tr>
      <td><input type="checkbox" aria-label="Select ${id}" checked=${ticked} onChange=${() =>
        tick(id)} /></td>
      <td><button class="link" onClick=${() => open(id)}>${id}</button></td>
      <td class="quiet tight">${clock(failedAt)}</td>
      <td class="wide half">
        <div class="cut">${error &&
          html`<span class="pill bad">${error}</span>`} ${errorMessage}</div>
      </td>
      <td class="wide half"><code class="cut quiet">${preview}</code></td>
    </tr>
  `;
}
