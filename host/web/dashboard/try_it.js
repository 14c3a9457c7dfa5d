// @ts-check
// Sends a function a real message, through the broker.

import { callApi, useAction, withQuery } from "./api.js";
import { duration } from "./format.js";
import { ActionButton, Body, Card, Empty, FieldList, onValue, Outcome } from "./parts.js";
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
  const [body, setBody] = useState(example ?? "");
  const [type, setType] = useState(example === undefined ? "" : "application/json");
  const [headers, setHeaders] = useState("");
  const [trial, setTrial] = useState(/** @type {TryResult} */ ({}));
  const action = useAction();
  /** @param {"call" | "send"} kind */
  const go = (kind) =>
    action.run(async () => {
      setTrial({});
      const message = { kind, body, contentType: type || undefined, headers: headersIn(headers) };
      setTrial(await callApi(withQuery("try", { name }), message));
      return kind === "send" ? "The broker has the event." : "Answered.";
    });
  const { reply, error } = trial;
  const verdict = reply &&
    html`<span class="pill ${error ? "bad" : "good"}">${error ?? "ok"}</span> ${
      duration(trial.duration)
    }`;
  return html`
    <div class="columns">
      <${Card} title="Message" note="It is real, and any host may run it">
        <div class="form">
          <label>Body<textarea rows="10" spellcheck=${false} value=${body} onInput=${onValue(
            setBody,
          )} /></label>
          <label>Content type<input value=${type} placeholder="None: text, or JSON if it is an object or array" onInput=${onValue(
            setType,
          )} /></label>
          <label>Headers<textarea rows="2" spellcheck=${false} placeholder="name: value" value=${headers} onInput=${onValue(
            setHeaders,
          )} /></label>
          <div class="bar">
            <${ActionButton} class="primary" onPress=${() => go("call")}>Call</${ActionButton}>
            <${ActionButton} onPress=${() => go("send")}>Send as event</${ActionButton}>
            <${Outcome} action=${action} />
          </div>
        </div>
        </${Card}>
        <${Card} title="Reply" note=${verdict}>
        ${reply
          ? html`
            <div class="form">
              <${Body} shown=${reply} />
              <${FieldList} rows=${reply.fields} />
            </div>
          `
          : html`<${Empty}>The reply to a call appears here.</${Empty}>`}
      </${Card}>
    </div>
  `;
}
