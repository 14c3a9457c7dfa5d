// @ts-check

import { refresh, useData } from "./api.js";
import { Header, Notices, SignIn } from "./frame.js";
import { FunctionPage } from "./function_page.js";
import { Log } from "./log.js";
import { OverviewPage } from "./overview.js";
import { Pending } from "./parts.js";
import { RoutingPage } from "./routing.js";
import { RunsPage } from "./runs.js";
import { saveToken } from "./session.js";
import { TracePage } from "./trace.js";
import { html, render, useLayoutEffect, useRef, useState } from "./ui.js";

/** @import { Overview } from "../admin/views/overview.ts" */

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The parts of the fragment. A token is taken out of it, so that the address can be shared. */
function readAddress() {
  if (location.hash.startsWith("#token=")) {
    saveToken(decoded(location.hash.slice("#token=".length)));
    refresh();
    history.replaceState(null, "", "#/");
  }
  return location.hash.split("/").slice(1).map(decoded);
}

/** @param {{ overview: Overview, address: string[] }} props */
function Page({ overview, address: [page, name = "", tab = "", id = ""] }) {
  if (page === "function") {
    return html`<${FunctionPage} key=${name} ...${{ overview, name, tab }} />`;
  }
  if (page === "runs") return html`<${RunsPage} ...${{ overview, name, id }} filter=${tab} />`;
  if (page === "routing") return html`<${RoutingPage} overview=${overview} />`;
  if (page === "trace") return html`<${TracePage} key=${name} id=${name} />`;
  if (page === "log") {
    return html`
      <h1 class="unseen">Host log</h1>
      <${Log} name="" />
    `;
  }
  return html`<${OverviewPage} overview=${overview} />`;
}

function App() {
  const [address, setAddress] = useState(readAddress);
  const [page = "", name, , id] = address;
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  /** @type {import("./api.js").Loaded<Overview>} */
  const { data: overview, error } = useData("overview", 2000);
  useLayoutEffect(() => addEventListener("hashchange", () => setAddress(readAddress())), []);
  useLayoutEffect(() => {
    document.title = `${id || name || page || "overview"} · Warren`;
    // The link that had the focus has left the page, so Tab would start from the header again.
    if (overview) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page, name, id]);
  if (error?.status === 401) {
    return html`
      <main>
        <${SignIn} />
      </main>
    `;
  }
  return html`
    <${Header} page=${page} overview=${overview} unreachable=${!!error} />
    <main ref=${main} tabindex="-1" class=${error ? "stale" : ""}>
      <${Notices} overview=${overview} error=${error} />
      ${overview
        ? html`<${Page} overview=${overview} address=${address} />`
        : !error && html`<${Pending} />`}
    </main>
  `;
}

addEventListener("keydown", (event) => {
  const search = /** @type {HTMLElement | null} */ (document.querySelector("[type=search]"));
  if (event.key !== "/" || !search || document.activeElement?.matches("textarea, input")) return;
  event.preventDefault();
  search.focus();
});
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
render(html`<${App} />`, document.body);
