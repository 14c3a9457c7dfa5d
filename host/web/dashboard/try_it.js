// @ts-check
// Sends a function a real message, through the broker.

import { callApi, useAction, withQuery } from "./api.js";
import { duration } from "./format.js";
import { ActionButton, Body, Card, Empty, FieldList, onValue, Outcome } from "./parts.js";
import { useDraft } from "./session.js";
import { html, useState } from "./ui.js";

/** @import { TryResult } from "../admin/api.ts" */

/** @param {string} text */
function headersIn(text) {
  return Object.fromEntries(
    text.split("\n").filter((line) => line.trim()).map((line) => {
      const match = /^\s*([^=:]+?)\s*[=:]\s*(.*)$/.exec(line);
      if (!match) throw new Error(`A header must look like name: value; got "${line}"`);
      return match.slice(1);
    }),
  );
}

/** @param {{ name: string, example?: string }} props */
export function TryIt({ name, example }) {
  const fresh = {
    body: example ?? "",
    contentType: example ? "application/json" : "",
    headers: "",
  };
  const [draft, setDraft] = useDraft(`try ${name}`, fresh);
  const [{ reply, error, duration: took }, setResult] = useState(/** @type {TryResult} */ ({}));
  const action = useAction();
  /** @param {"call" | "send"} kind */
  const submit = (kind) =>
    action.run(async () => {
      setResult({});
      const { body, contentType, headers } = draft;
      const message = {
        kind,
        body,
        contentType: contentType || undefined,
        headers: headersIn(headers),
      };
      const result = await callApi(withQuery("try", { name }), message);
      setResult(result);
      if (result.error) throw new Error(`The call failed: ${result.error}.`);
      return kind === "send" ? "The broker has the event." : "Answered.";
    });
  /** @param {keyof typeof draft} key */
  const bind = (key) => ({
    value: draft[key],
    spellcheck: false,
    onInput: onValue((value) => setDraft({ ...draft, [key]: value })),
  });
  const verdict = reply &&
    html`<span class="pill ${error ? "bad" : "good"}">${error ?? "ok"}</span> ${duration(took)}`;
  return html`
    <div class="columns">
      <${Card} title="Message" note="It is real, and any host may run it">
        <div class="form">
          <label>Body<textarea rows="10" ...${bind("body")} /></label>
          <label>Content type<input ...${bind("contentType")}
            placeholder="None: text, or JSON if it is an object or array" /></label>
          <label>Headers<textarea rows="2" placeholder="name: value" ...${bind(
            "headers",
          )} /></label>
          <div class="bar">
            <${ActionButton} class="primary" onPress=${() => submit("call")}>Call<//>
            <${ActionButton} onPress=${() => submit("send")}>Send as event<//>
            <button onClick=${() => setDraft(fresh)}>Reset</button>
            <${Outcome} action=${action} />
          </div>
        </div>
      <//>
      <${Card} title="Reply" note=${verdict}>
        ${reply
          ? html`
            <div class="form">
              <${Body} shown=${reply} />
              <${FieldList} rows=${reply.fields} />
            </div>
          `
          : html`<${Empty}>The reply to a call appears here.<//>`}
      <//>
    </div>
  `;
}
