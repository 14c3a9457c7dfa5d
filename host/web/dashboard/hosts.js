// @ts-check

import { counted, NONE, uptime } from "./format.js";
import { Card, State } from "./parts.js";
import { LOAD_COLUMNS, Table } from "./table.js";
import { html } from "./ui.js";

/** @import { HostRow, Instance, Overview, Summary } from "../admin/views/overview.ts" */
/** @import { Column } from "./table.js" */

/** @type {Column<HostRow>[]} */
const HOST_COLUMNS = [
  ["Version", (host) => host.version],
  ["Uptime", (host) => uptime(host.uptime)],
  ...LOAD_COLUMNS,
];

/** @param {{ overview: Overview }} props */
export function Hosts({ overview: { name: own, hosts } }) {
  /** @param {HostRow} host */
  const describe = ({ name, status }) => ({
    key: name,
    name: html`${name}${name === own && html`<span class="note"> this one</span>`}`,
    state: html`<span class="pill dot ${status === "ready" ? "good" : "bad"}">${status}</span>`,
  });
  const running = hosts.filter(({ status }) => status !== "gone").length;
  return html`
    <${Card} title="Hosts" note="${counted(running, "host")} running">
      <div class="scroll short">
        <${Table} subject="Host" rows=${hosts} describe=${describe} columns=${HOST_COLUMNS} />
      </div>
      <//>
  `;
}

/**
 * One function on each host that has it.
 * @param {{ fn: Summary }} props
 */
export function Instances({ fn: { instances, mixedCode } }) {
  /** @param {Instance} instance */
  const describe = ({ host, state }) => (
    { key: host, name: host, state: html`<${State} state=${state} />` }
  );
  /** @type {Column<Instance>[]} */
  const columns = [
    ["Code", ({ code }) => code?.slice(0, 8) ?? NONE, () => mixedCode],
    ...LOAD_COLUMNS,
  ];
  return html`
    <${Card} title="Hosts" note="rates over the last minute">
      <div class="scroll short">
        <${Table} subject="Host" rows=${instances} describe=${describe} columns=${columns} />
      </div>
      <//>
  `;
}
