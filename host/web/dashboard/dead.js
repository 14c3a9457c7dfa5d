// @ts-check
// One function's dead letters. Each look reads the whole queue, so this does not poll. The dialogs
// belong here and not to the list, so that nothing that happens to the list changes them.

import { callApi, refresh, useAction, withQuery } from "./api.js";
import { DeadList } from "./dead_list.js";
import { counted } from "./format.js";
import { Letter } from "./dead_letter.js";
import { ActionButton, Card, closeDialog, Dialog, FieldList, Outcome } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Choice } from "./dead_list.js" */

/** @param {{ name: string }} props */
export function DeadLetters({ name }) {
  const [query, setQuery] = useState({ error: "", text: "", page: 0 });
  const [opened, open] = useState(/** @type {string | undefined} */ (undefined));
  const [toPurge, purge] = useState(/** @type {Choice | undefined} */ (undefined));
  const action = useAction();
  /** @param {"replay" | "purge"} verb @param {Pick<Choice, "request" | "size">} choice */
  const act = (verb, { request, size }) =>
    action.run(async () => {
      const { count } = await callApi(withQuery(`dead/${verb}`, { name }), request);
      setQuery((query) => ({ ...query, page: 0 }));
      const done = `${verb === "replay" ? "Replayed" : "Purged"} ${counted(count, "dead letter")}.`;
      if (count === size) return done;
      const gone = `${counted(size - count, "dead letter")} had already left the queue.`;
      throw new Error(count > 0 ? `${done} ${gone}` : `Nothing was done: ${gone}`);
    });
  /** @param {Choice} choice */
  const replay = (choice) => act("replay", choice);
  /** @param {string} id */
  const letterDialog = (id) => {
    /** @param {string} [body] */
    const onReplay = (body) => act("replay", { request: { ids: [id], body }, size: 1 });
    return html`<${Letter} key=${id} ...${{ name, id, onReplay }} onClose=${() =>
      open(undefined)} />`;
  };
  /** @param {Choice} choice */
  const purgeDialog = (choice) => {
    const onConfirm = () => act("purge", choice);
    return html`<${Confirmation} ...${{ name, choice, onConfirm }} onClose=${() =>
      purge(undefined)} />`;
  };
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
      <${DeadList} key=${JSON.stringify(query)} ...${{
        name,
        query,
        setQuery,
        open,
        replay,
        purge,
      }} />
      ${opened !== undefined && letterDialog(opened)}
      ${toPurge && purgeDialog(toPurge)}
      </${Card}>
  `;
}

/** @param {{ name: string, choice: Choice, onConfirm(): void, onClose(): void }} props */
function Confirmation({ name, choice: { label, size, query }, onConfirm, onClose }) {
  /** @param {Event} event */
  const confirm = (event) => (closeDialog(event), onConfirm());
  const filter = [["with the error", query.error], ["matching the search", query.text.trim()]];
  return html`
    <${Dialog} title="Purge ${label}?" onClose=${onClose}>
      <div class="form">
        <p>This deletes ${counted(size, "dead letter")} of <b>${name}</b> for good.</p>
        <${FieldList} rows=${filter.filter(([, value]) => value)} />
        <p>Those that have arrived since the list was read stay.</p>
        <div class="bar">
          <${ActionButton} class="danger" onPress=${confirm}>Delete for good</${ActionButton}>
        </div>
      </div>
    </${Dialog}>
  `;
}
