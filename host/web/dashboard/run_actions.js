// @ts-check
// The buttons that notify, cancel and retry a run, and their dialogs.

import { callApi, useAction, withQuery } from "./api.js";
import { ActionButton, closeDialog, Dialog, onValue, Outcome } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { RunPage } from "../admin/runs/page.ts" */
/** @import { Result } from "./api.js" */

/** What each button asks before it acts. A dialog keeps its meaning if the run changes under it. */
const QUESTIONS = {
  cancel: {
    title: "Cancel this run?",
    text: "Steps that are running finish, and then the undos run. It cannot be resumed.",
    button: ["danger", "Cancel the run"],
    request: { path: "cancel" },
  },
  retry: {
    title: "Retry this run?",
    text: "What it failed at is tried afresh, and steps that were undone run again.",
    button: ["primary", "Retry the run"],
    request: { path: "retry", undos: false },
  },
  undos: {
    title: "Retry the failed undos?",
    text: "Only the undos that failed run again. The run does not go forward.",
    button: ["primary", "Retry the undos"],
    request: { path: "retry", undos: true },
  },
};

/** @typedef {keyof typeof QUESTIONS | "notify"} Opened */

/** @param {{ name: string, run: RunPage }} props */
export function RunActions({ name, run }) {
  const { id, state, failedUndos } = run;
  const [opened, open] = useState(/** @type {Opened | undefined} */ (undefined));
  const action = useAction();
  /** @param {{ path: string }} request */
  const send = ({ path, ...more }) =>
    action.run(async () =>
      (await callApi(withQuery(`runs/${path}`, { name }), { id, ...more })).message
    );
  const onClose = () => open(undefined);
  /** @param {Opened} dialog @param {string} label @param {string} [tone] */
  const button = (dialog, label, tone) =>
    html`<button class=${tone} onClick=${() => open(dialog)}>${label}</button>`;
  const isLive = state === "running" || state === "waiting";
  const dialog = opened === "notify"
    ? html`<${Notify} ...${{ run, send, onClose }} />`
    : opened && html`<${Confirmation} question=${QUESTIONS[opened]} ...${{ id, send, onClose }} />`;
  return html`
    ${(isLive || state === "failed") && button("notify", "Notify")}
    ${isLive && button("cancel", "Cancel", "danger")}
    ${failedUndos > 0
      ? button("undos", "Retry undos", "primary")
      : state === "failed" && button("retry", "Retry", "primary")}
    <p class="outcome">
      <${Outcome} action=${action} />
    </p>
    ${dialog}
  `;
}

/** @typedef {<Request extends { path: string }>(request: Request) => Promise<Result>} Send */

/** @param {{ question: typeof QUESTIONS["cancel"], id: string, send: Send, onClose(): void }} props */
function Confirmation(
  { question: { title, text, button: [tone, label], request }, id, send, onClose },
) {
  /** @param {Event} event */
  const confirm = (event) => (closeDialog(event), send(request));
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <div class="form">
        <b>${id}</b>
        <p>${text}</p>
        <div class="bar">
          <${ActionButton} class=${tone} onPress=${confirm}>${label}<//></div>
      </div>
    <//>
  `;
}

/** @param {{ run: RunPage, send: Send, onClose(): void }} props */
function Notify({ run: { id, waits }, send, onClose }) {
  const awaited = waits.items.filter(({ type }) => type === "waitFor").map(({ name }) => name);
  const [event, setEvent] = useState(awaited[0] ?? "");
  const [value, setValue] = useState("");
  const [isJson, setJson] = useState(false);
  const [state, setState] = useState(
    /** @type {"sending" | { failure: string }} */ ({ failure: "" }),
  );
  /**
   * The dialog stays open until the event has gone, so that a failure does not lose the value.
   * @param {Event} press
   */
  const submit = async (press) => {
    setState("sending");
    const contentType = isJson ? "application/json" : undefined;
    const { text, failed } = await send({ path: "notify", event, value, contentType });
    if (failed) setState({ failure: text });
    else closeDialog(press);
  };
  const busy = state === "sending";
  return html`
    <${Dialog} title="Notify a run" onClose=${onClose}>
      <div class="form">
        <p>The run <b>${id}</b> gets this as a real event.</p>
        <label>Event<input list="awaited" value=${event} onInput=${onValue(setEvent)} /></label>
        <datalist id="awaited">${awaited.map((name) => html`<option value=${name} />`)}</datalist>
        <label>Value<textarea rows="6" spellcheck=${false} value=${value} onInput=${onValue(
          setValue,
        )}
          placeholder="Text, or a JSON object or array" /></label>
        <div class="bar">
          <${ActionButton} class="primary" disabled=${busy ||
            !event} onPress=${submit}>Send the event<//>
          <label class="inline"><input type="checkbox" checked=${isJson} onChange=${() =>
            setJson(!isJson)} />Read it as JSON</label>
          <span role="status" class=${busy ? "" : "bad"}>${busy ? "Working…" : state.failure}</span>
        </div>
      </div>
    <//>
  `;
}
