// @ts-check
// What surrounds every page: navigation, the state of this host, and the form for the token.

import { callApi, refresh } from "./api.js";
import { onValue } from "./parts.js";
import { savedToken, saveToken, signOut } from "./session.js";
import { html, useState } from "./ui.js";

/** @import { Overview } from "../admin/views/overview.ts" */

const PAGES = [["", "Overview"], ["runs", "Runs"], ["routing", "Routing"], ["trace", "Trace"], [
  "log",
  "Host log",
]];

const STATUS_NOTICES = {
  ready: "",
  starting: "The host is loading its functions.",
  disconnected: "The host is not connected to the broker, and keeps trying. The host log says why.",
  blocked: "The broker accepts no publishes, so work waits",
  draining: "The host is finishing its work, and will then stop.",
};

const LATE_NOTICES = {
  all: "The broker does not answer, though its connection is still open. Depths are shown as –, " +
    "and work may be waiting. The host reconnects if the silence lasts.",
  some: "The broker has not told the depth of some queues in time. Those are shown as –.",
};

const REFUSED = "The host does not accept that token.";

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", dataset.theme = dark ? "light" : "dark");
}

/** @param {{ page: string, overview?: Overview, unreachable: boolean }} props */
export function Header({ page, overview, unreachable }) {
  const own = overview?.late === "all" ? "broker silent" : overview?.status;
  const status = unreachable ? "unreachable" : own;
  const tone = status === "ready" ? "good" : "bad";
  const hasWorkflows = overview?.functions.some(({ runs }) => runs);
  const pages = PAGES.filter(([key]) => key !== "runs" || hasWorkflows);
  return html`
    <header class="top">
      <a class="brand" href="#/"><img src="assets/icon.svg" alt="" width="26" height="26" />Warren</a>
      <nav class="tabs" aria-label="Pages">
        ${pages.map(([key, label]) =>
          html`<a href="#/${key}" aria-current=${key === page ? "page" : undefined}>${label}</a>`
        )}
      </nav>
      <span class="note cut grow">${overview?.broker}</span>
      ${status && html`<span class="pill dot ${tone}" title=${overview?.name}>${status}</span>`}
      <button aria-label="Switch between light and dark" onClick=${switchTheme}>◐</button>
      <button onClick=${signOut}>Sign out</button>
    </header>
  `;
}

/** @param {{ overview?: Overview, error?: Error }} props */
export function Notices({ overview, error }) {
  const { status = "ready", blocked, late, storeDown } = overview ?? {};
  const notices = error ? [`${error.message}. What you see may be out of date. Trying again…`] : [
    STATUS_NOTICES[status] + (status === "blocked" ? `: ${blocked}` : ""),
    late && LATE_NOTICES[late],
    storeDown && `The store does not answer, so functions that need it wait: ${storeDown}`,
  ];
  return notices.map((text) => text && html`<p class="notice" role="alert">${text}</p>`);
}

export function SignIn() {
  const [token, setToken] = useState("");
  const [failure, setFailure] = useState({ tries: 0, text: savedToken() && REFUSED });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    saveToken(token);
    callApi("overview").then(refresh, ({ status, message }) => {
      setToken("");
      setFailure(({ tries }) => ({ tries: tries + 1, text: status === 401 ? REFUSED : message }));
    });
  };
  const { tries, text } = failure;
  return html`
    <form class="card form sign-in" onSubmit=${submit}>
      <h1>Enter the token</h1>
      <p class="quiet">It is in the project's <code>.warren/token</code>, unless <code>WARREN_TOKEN</code> is set.</p>
      <label>Token<input type="password" autofocus required value=${token}
        onInput=${onValue(setToken)} /></label>
      ${text && html`<p class="bad" role="alert">${text}${tries > 1 && ` (try ${tries})`}</p>`}
      <button class="primary">Open the dashboard</button>
    </form>
  `;
}
