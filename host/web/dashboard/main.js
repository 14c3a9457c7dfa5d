// @ts-check

import { signIn, useData } from "./api.js";
import { Header, Notices, SignIn } from "./frame.js";
import { FunctionPage } from "./function_page.js";
import { Log } from "./log.js";
import { OverviewPage } from "./overview.js";
import { Pending } from "./parts.js";
import { RoutingPage } from "./routing.js";
import { html, render, useLayoutEffect, useRef, useState } from "./ui.js";

/** @import { Overview } from "../admin/views.ts" */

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
    signIn(decoded(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
  }
  return location.hash.split("/").slice(1).map(decoded);
}

/** @param {{ host: Overview, address: string[] }} props */
function Page({ host, address: [page, name = "", tab = ""] }) {
  if (page === "function") return html`<${FunctionPage} key=${name} ...${{ host, name, tab }} />`;
  if (page === "routing") return html`<${RoutingPage} host=${host} />`;
  if (page === "log") {
    return html`
      <h1>${host.name}</h1>
      <${Log} name="" />
    `;
  }
  return html`<${OverviewPage} host=${host} />`;
}

function App() {
  const [address, setAddress] = useState(readAddress);
  const [page = "", name] = address;
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  /** @type {import("./api.js").Loaded<Overview>} */
  const { data: host, error } = useData("overview", 2000);
  useLayoutEffect(() => addEventListener("hashchange", () => setAddress(readAddress())), []);
  useLayoutEffect(() => {
    document.title = `${name ?? (page || "overview")} · Warren`;
    // The link that was followed has gone, and the keyboard would start from the top again.
    if (host) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page, name]);
  if (error?.status === 401) {
    return html`
      <main>
        <${SignIn} />
      </main>
    `;
  }
  return html`
    <${Header} page=${page} host=${host} lost=${!!error} />
    <main ref=${main} tabindex="-1" class=${error ? "stale" : ""}>
      <${Notices} host=${host} error=${error} />
      ${host ? html`<${Page} host=${host} address=${address} />` : !error && html`<${Pending} />`}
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
