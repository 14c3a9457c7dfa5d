// @ts-check
// One function's dead letters. Each listing reads the whole queue, so this does not poll. The ticks
// and the dialogs are kept here, so that they outlast a turn of the page and a refresh.

import { callApi, refresh, useAction, withQuery } from "./api.js";
import { DeadList } from "./dead_list.js";
import { counted } from "./format.js";
import { Letter } from "./dead_letter.js";
import {
  ActionButton,
  Card,
  closeDialog,
  Dialog,
  FieldList,
  onSubmitted,
  Outcome,
} from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Choice, Query, Ticks } from "./dead_list.js" */

/** @param {{ name: string }} props */
export function DeadLetters({ name }) {
  const [query, setQuery] = useState({ error: "", text: "", page: 0 });
  const [opened, open] = useState(/** @type {string | undefined} */ (undefined));
  const [toPurge, purge] = useState(/** @type {Choice | undefined} */ (undefined));
  const [ticks, setTicks] = useState(/** @type {Ticks} */ (new Map()));
  const action = useAction();
  /** A tick on a letter that the new filter hides would act unseen. @param {Partial<Query>} filter */
  const narrow = (filter) => {
    setTicks(new Map());
    setQuery({ ...query, ...filter, page: 0 });
  };
  /** @param {"replay" | "purge"} verb @param {Pick<Choice, "request" | "size">} choice */
  const act = (verb, { request, size }) =>
    action.run(async () => {
      const isChosen = (/** @type {string} */ id) =>
        !("ids" in request) || request.ids.includes(id);
      setTicks((ticks) => new Map([...ticks].filter(([, id]) => !isChosen(id))));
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
  const search = onSubmitted(({ text }) => text === query.text ? refresh() : narrow({ text }));
  const turnTo = (/** @type {number} */ page) => setQuery({ ...query, page });
  const list = { name, query, narrow, turnTo, ticks, setTicks, open, replay, purge };
  return html`
    <${Card} title="Dead letters" note="oldest first">
      <form class="bar padded" onSubmit=${search}>
        <input type="search" name="text" aria-label="Search dead letters"
          placeholder="Search id, error or body" />
        <button>Search</button>
        <button type="button" onClick=${refresh}>Refresh</button>
        <${Outcome} action=${action} />
      </form>
      <${DeadList} key=${JSON.stringify(query)} ...${list} />
      ${opened !== undefined && letterDialog(opened)}
      ${toPurge && purgeDialog(toPurge)}
      <//>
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
          <${ActionButton} class="danger" onPress=${confirm}>Delete for good<//>
        </div>
      </div>
    <//>
  `;
}
