// @ts-check
// What surrounds every page: navigation, the host's state, and the form for the token.

import { hasToken, signIn } from "./api.js";
import { onValue } from "./parts.js";
import { html, useState } from "./ui.js";

/** @import { Overview } from "../admin/views.ts" */

const PAGES = [["", "Overview"], ["routing", "Routing"], ["log", "Host log"]];

const NOTICES = {
  ready: "",
  starting: "The host is loading its functions.",
  disconnected: "The host is not connected to the broker, and keeps trying. The host log says why.",
  blocked: "The broker accepts no publishes, so work waits",
  draining: "The host is finishing its work, and will then stop.",
};

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", dataset.theme = dark ? "light" : "dark");
}

/** @param {{ page: string, host?: Overview, lost: boolean }} props */
export function Header({ page, host, lost }) {
  const status = lost ? "unreachable" : host?.status;
  return html`
    <header class="top">
      <a class="brand" href="#/"><img src="assets/icon.svg" alt="" width="26" height="26" />Warren</a>
      <nav class="tabs" aria-label="Pages">
        ${PAGES.map(([key, label]) =>
          html`<a href="#/${key}" aria-current=${key === page ? "page" : undefined}>${label}</a>`
        )}
      </nav>
      <span class="note cut grow" title=${host?.name}>${host?.broker}</span>
      ${status &&
        html`<span class="pill dot ${status === "ready" ? "good" : "bad"}">${status}</span>`}
      <button aria-label="Switch between light and dark" onClick=${switchTheme}>◐</button>
    </header>
  `;
}

/** @param {{ host?: Overview, error?: Error }} props */
export function Notices({ host, error }) {
  const notices = error ? [`${error.message}. What you see may be out of date. Trying again…`] : [
    host && NOTICES[host.status] + (host.status === "blocked" ? `: ${host.blocked}` : ""),
    host?.storeDown &&
    `The store does not answer, so functions that need it wait: ${host.storeDown}`,
  ];
  return notices.map((text) => text && html`<p class="notice" role="alert">${text}</p>`);
}

export function SignIn() {
  const [token, setToken] = useState("");
  return html`
    <form class="card form sign-in" onSubmit=${(
      /** @type {Event} */ event,
    ) => (event.preventDefault(), signIn(token))}>
      <h1>Enter the token</h1>
      <p class="quiet">It is in the project's <code>.warren/token</code>, unless <code>WARREN_TOKEN</code> is set.</p>
      <label>Token<input type="password" autofocus required value=${token} onInput=${onValue(
        setToken,
      )} /></label>
      ${hasToken() && html`<p class="bad" role="alert">The host does not accept that token.</p>`}
      <button class="primary">Open the dashboard</button>
    </form>
  `;
}
