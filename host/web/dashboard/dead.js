// @ts-check
// One function's dead letters. Each look takes and returns the messages, so this does not poll.

import { ask, at, refresh, useAction } from "./api.js";
import { DeadList } from "./dead_list.js";
import { counted } from "./format.js";
import { Card, Outcome } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Act } from "./dead_list.js" */

/** @param {{ name: string }} props */
export function DeadLetters({ name }) {
  const [query, setQuery] = useState({ error: "", text: "", page: 0 });
  const action = useAction();
  /** @type {Act} */
  const act = (verb, choice) =>
    void action.run(async () => {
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
      <${DeadList} key=${JSON.stringify(query)} ...${{ name, query, setQuery, act }} />
      </${Card}>
  `;
}
