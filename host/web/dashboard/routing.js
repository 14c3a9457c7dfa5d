// @ts-check
// Exchanges, keys, queues and functions, from left to right, and where one message would go.

import { useData, withQuery } from "./api.js";
import { count, counted, linkTo, rate } from "./format.js";
import { Card, Empty, onValue, Pending, Unanswered } from "./parts.js";
import { useDraft } from "./session.js";
import { html } from "./ui.js";

/** @import { Overview, Summary } from "../admin/views/overview.ts" */
/** @import { Route, Routing } from "../admin/views/routing.ts" */
/** @typedef {{ exchange: string, routingKey: string, headers: string }} Probe */

/**
 * The broker compares a header's type too, so what looks like a number or a boolean is one.
 * @param {string} text Such as `kind=pdf, pages=3`.
 */
function headersIn(text) {
  const pairs = [...text.matchAll(/([^\s,=]+)\s*=\s*("[^"]*"|[^\s,]*)/g)];
  return Object.fromEntries(pairs.map(([, name, value]) => [
    name,
    /^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(value)
      ? JSON.parse(value)
      : value.replace(/^"(.*)"$/, "$1"),
  ]));
}

/** @param {{ overview: Overview }} props */
export function RoutingPage({ overview: { functions } }) {
  const [probe, setProbe] = useDraft("routing", { exchange: "", routingKey: "", headers: "" });
  const message = probe.exchange || probe.routingKey
    ? JSON.stringify({ ...probe, headers: headersIn(probe.headers) })
    : "";
  /** @type {import("./api.js").Loaded<Routing>} */
  const { data, error } = useData(withQuery("routing", { message }), 4000);
  const routes = data?.routes ?? [];
  const sources = [...Map.groupBy(routes, ({ kind, from }) => `${kind} ${from}`)]
    .sort(([a], [b]) => a.localeCompare(b));
  const reached = new Set(routes.filter((route) => route.reached).map((route) => route.function));
  const verdict = error?.message ??
    (message && `Reaches ${reached.size > 0 ? counted(reached.size, "function") : "no function"}`);
  return html`
    <h1 class="unseen">Routing</h1>
    <${Card} title="Routing"
      note="As config states it. Every queue can also be reached by its name">
      <${ProbeForm} ...${{ probe, setProbe, routes, verdict }} />
      <${Unanswered} hosts=${data?.unanswered} />
      ${!data && html`<${Pending} />`}
      ${data && routes.length === 0 && html`<${Empty}>No function has loaded.<//>`}
      ${sources.map(([key, routes]) => html`<${Source} ...${{ key, routes, functions }} />`)}
    <//>
  `;
}

/** @param {{ probe: Probe, setProbe(probe: Probe): void, routes: Route[], verdict: string }} props */
function ProbeForm({ probe, setProbe, routes, verdict }) {
  const exchanges = new Map(
    routes.filter(({ kind, from }) => kind === "exchange" && from).map((
      { from, type },
    ) => [from, type]),
  );
  /** @param {keyof Probe} key @param {string} label @param {object} [more] */
  const field = (key, label, more) =>
    html`
      <input aria-label=${label} placeholder=${label} spellcheck=${false} value=${probe[key]}
        ...${more}
        onInput=${onValue((value) => setProbe({ ...probe, [key]: value }))} />
    `;
  return html`
    <div class="bar padded">
      <span>Where would a message go?</span>
      ${field("exchange", "Exchange", { list: "exchanges" })}
      <datalist id="exchanges">
        ${[...exchanges.keys()].map((name) => html`<option value=${name} />`)}
      </datalist>
      ${exchanges.get(probe.exchange) === "headers"
        ? field("headers", "Headers", { placeholder: "name=value, name=value" })
        : field("routingKey", "Routing key")}
      <b role="status">${verdict}</b>
    </div>
  `;
}

/** @param {{ routes: Route[], functions: Summary[] }} props Those of one source. */
function Source({ routes, functions }) {
  const [{ kind, from, type }] = routes;
  const ofEach = Map.groupBy(routes, (route) => route.function);
  const rows = functions.filter(({ name }) => ofEach.has(name))
    .map((fn) => html`<${Destination} key=${fn.name} fn=${fn} routes=${ofEach.get(fn.name)} />`);
  return html`
    <div class="source">
      <div class="box"><b>${from || "Default exchange"}</b><small>${type} ${kind}</small></div>
      <ul>${rows}</ul>
    </div>
  `;
}

/** @param {{ fn: Summary, routes: Route[] }} props */
function Destination({ fn: { name, queue, ready, dead, state, lastMinute }, routes }) {
  const reached = routes.some((route) => route.reached);
  const keys = routes.map(({ key, reached }) =>
    key && html`<code class="key ${reached ? "reached" : ""}">${key}</code>`
  );
  const failing = ["failing", "tripped"].includes(state) || lastMinute.errors > 0;
  return html`
    <li class=${reached ? "reached" : ""}>
      <div class="keys">${keys}</div>
      <div class="box">
        <b>${queue}</b>
        <small class=${dead ? "bad" : ""}>
          queue · ${count(ready)} waiting${dead ? ` · ${count(dead)} dead` : ""}
        </small>
      </div>
      <a class="box" href=${linkTo(name)} aria-label="${name}${reached ? ", reached" : ""}">
        <b>${name}</b>
        <small class=${failing ? "bad" : ""}>
          ${state} · ${rate(lastMinute.rate)}${lastMinute.errors > 0 && " · errors"}
        </small>
      </a>
    </li>
  `;
}
