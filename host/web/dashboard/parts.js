// @ts-check
// Small pieces that several pages share.

import { html, useLayoutEffect, useRef } from "./ui.js";

/** @import { Actions } from "./api.js" */
/** @import { View } from "./ui.js" */
/** @import { Summary } from "../admin/views/overview.ts" */
/** @import { Gathered } from "../admin/sources.ts" */
/** @import { BodyView } from "../admin/messages.ts" */

/** @type {Record<string, [tone: string, meaning: string]>} */
const STATES = {
  serving: ["good", "Takes messages"],
  loading: ["quiet", "Its file is being read"],
  waiting: ["warn", "Waits for the broker"],
  standby: ["quiet", "Another host has this ordered queue"],
  throttled: ["warn", "Waits for its rate limit"],
  paused: ["warn", "Its messages wait in the queue until it is resumed"],
  tripped: ["bad", "Its breaker has tripped. Messages wait, and one is tried now and then"],
  stopped: ["quiet", "The host is stopping"],
  failing: ["bad", "Takes no messages. They stay in the queue"],
  broken: ["bad", "Did not load"],
};

/** @param {{ state: string, hosts?: number }} props */
export function State({ state, hosts }) {
  // A host of a later release may have other states.
  const [tone, meaning] = STATES[state] ?? ["quiet"];
  return html`<span class="pill dot ${tone}" title=${meaning}>${state}${
    hosts && ` ×${hosts}`
  }</span>`;
}

/**
 * A function's state. Where hosts differ, each state with the number of hosts that are in it.
 * @param {{ fn: Summary }} props
 */
export function States({ fn: { instances } }) {
  const groups = Map.groupBy(instances, ({ state }) => state);
  return [...groups].map(([state, { length }]) =>
    html`<${State} state=${state} hosts=${groups.size > 1 ? length : undefined} />`
  );
}

/** @param {{ hosts?: Gathered<unknown>["unanswered"] }} props */
export function Unanswered({ hosts = [] }) {
  const names = hosts.map(({ host }) => host).join(", ");
  return names &&
    html`<p class="note warn padded" role="status">Without ${names}: no answer came.</p>`;
}

/** @param {{ title: string, note?: View, children: View }} props */
export function Card({ title, note, children }) {
  return html`
    <section class="card" aria-label=${title}>
      <header><h2>${title}</h2><div class="note">${note}</div></header>
      ${children}
    </section>
  `;
}

/** @param {{ label: string, value: string, note: string, bad?: boolean }} props */
export function Tile({ label, value, note, bad }) {
  return html`
    <div class="tile">
      <span>${label}</span><strong class=${bad ? "bad" : ""}>${value}</strong><small>${note}</small>
    </div>
  `;
}

/** @param {{ children: View }} props */
export function Empty({ children }) {
  return html`<p class="empty">${children}</p>`;
}

/**
 * Shown in place of data that is loading, or could not be read.
 * @param {{ error?: Error }} props
 */
export function Pending({ error }) {
  return html`<p class="empty" role="status">${error?.message ?? "Loading…"}</p>`;
}

/** @param {{ action: Actions }} props */
export function Outcome({ action: { running, results } }) {
  const texts = results.map(({ text, failed }) =>
    html`<span class=${failed ? "bad" : "good"}>${text}</span>${" "}`
  );
  return html`<span role="status">${texts}${running > 0 && "Working…"}</span>`;
}

/**
 * A button that changes something on the host. It ignores the second click of a double click and a
 * key that is held down, since by then another action may have taken its place.
 * @param {{ onPress(event: Event): void, class?: string, disabled?: boolean, children: View }} props
 */
export function ActionButton({ onPress, children, ...attributes }) {
  /** @param {MouseEvent} event */
  const click = (event) => event.detail <= 1 && onPress(event);
  /** @param {KeyboardEvent} event */
  const keyDown = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  return html`<button ...${attributes} onClick=${click} onKeyDown=${keyDown}>${children}</button>`;
}

/** @param {{ rows: [name: string, value: View][] }} props */
export function FieldList({ rows }) {
  return html`<dl>${
    rows.map(([name, value]) =>
      html`
        <dt>${name}</dt>
        <dd>${value}</dd>
      `
    )
  }</dl>`;
}

/** @param {{ shown: BodyView }} props */
export function Body({ shown: { body, form, size } }) {
  return html`
    ${form !== "text" && html`<p class="note">Shown as ${form}. The body has ${size} bytes.</p>`}
    <pre tabindex="0">${body || "(empty)"}</pre>
  `;
}

/**
 * A modal dialog. The browser keeps the focus in it, and restores the focus when it closes.
 * @param {{ title: string, onClose(): void, children: View }} props
 */
export function Dialog({ title, onClose, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => element.current?.showModal(), []);
  return html`
    <dialog ref=${element} aria-label=${title} onClose=${onClose}>
      <header><h2>${title}</h2><button onClick=${closeDialog}>Close</button></header>
      ${children}
    </dialog>
  `;
}

/** @param {Event} event From something in a `Dialog`. */
export function closeDialog({ target }) {
  /** @type {Element} */ (target).closest("dialog")?.close();
}

/**
 * A handler for a field's input.
 * @param {(value: string) => void} set
 */
export function onValue(set) {
  return (/** @type {Event} */ { target }) => set(/** @type {HTMLInputElement} */ (target).value);
}

/**
 * A handler for a form's submission, which gets its fields by name.
 * @param {(fields: Record<string, string>) => void} handle
 */
export function onSubmitted(handle) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
    handle(Object.fromEntries([...fields].map(([name, value]) => [name, String(value)])));
  };
}
