// @ts-check
// One dead letter, to read, edit and replay.

import { useData, withQuery } from "./api.js";
import { clock } from "./format.js";
import { ActionButton, Body, closeDialog, Dialog, FieldList, onValue, Pending } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Row, MessageView } from "../admin/messages.ts" */
/** @typedef {(body?: string) => Promise<import("./api.js").Result>} Replay */

/** @param {{ name: string, id: string, onReplay: Replay, onClose(): void }} props */
export function Letter({ name, id, onReplay, onClose }) {
  /** @type {import("./api.js").Loaded<Row & MessageView>} */
  const { data, error } = useData(withQuery("dead/letter", { name, id }));
  return html`
    <${Dialog} title="Dead letter ${id}" onClose=${onClose}>
      ${data
        ? html`<${Contents} letter=${data} onReplay=${onReplay} />`
        : html`<${Pending} error=${error} />`}
    <//>
  `;
}

/** @param {{ letter: Row & MessageView, onReplay: Replay }} props */
function Contents({ letter, onReplay }) {
  const [body, setBody] = useState(letter.body);
  // An untouched letter goes back byte for byte, whatever its charset or compression.
  const typed = withLineEndsOf(letter.body, body);
  const edited = typed === letter.body ? undefined : typed;
  const [state, setState] = useState(
    /** @type {"replaying" | { failure: string }} */ ({ failure: "" }),
  );
  /**
   * The dialog stays open until the letter has gone back, so that a failure does not lose the edit.
   * @param {Event} event
   */
  const replay = async (event) => {
    setState("replaying");
    const { text, failed } = await onReplay(edited);
    if (failed) setState({ failure: text });
    else closeDialog(event);
  };
  const label = edited === undefined ? "Replay" : "Replay with this body";
  const busy = state === "replaying";
  const facts = [["failed at", clock(letter.failedAt)], ["attempts", letter.attempts], [
    "host",
    letter.host,
  ]];
  return html`
    <div class="form">
      ${letter.error &&
        html`<pre class="bad" tabindex="0">${letter.error}: ${letter.errorMessage}</pre>`}
      ${letter.form === "text"
        ? html`<label>Body<textarea rows="8" spellcheck=${false} value=${body} onInput=${
          onValue(setBody)
        } /></label>`
        : html`<${Body} shown=${letter} />`}
      <div class="bar">
        <${ActionButton} class="primary" disabled=${busy} onPress=${replay}>${label}<//>
        <span role="status" class=${busy ? "" : "bad"}>${busy ? "Working…" : state.failure}</span>
      </div>
      <${FieldList} rows=${[...facts.filter(([, value]) => value), ...letter.fields]} />
    </div>
  `;
}

/**
 * A text area turns every line end into LF.
 * @param {string} original
 * @param {string} text
 */
function withLineEndsOf(original, text) {
  const onlyCrlf = original.includes("\r\n") && !/(?<!\r)\n/.test(original);
  return onlyCrlf ? text.replace(/\r?\n/g, "\r\n") : text;
}
