// Where the broker would route a message, as far as a function's own bindings tell.

import type { Arguments } from "../../api/config.ts";
import type { Binding } from "../../config/settings.ts";
import { type Publication, routeTo } from "../../message/message.ts";
import { scalarIn, splitTable } from "../../message/table.ts";

export function leadsTo(
  { target, properties }: Publication,
  { queue, bindings }: { queue: { name: string }; bindings: Binding[] },
): boolean {
  const { exchange, routingKey: key } = routeTo(target);
  if (exchange === "") return key === queue.name;
  return bindings.some(({ exchange: { name, type = "topic" }, routingKey, arguments: match }) => {
    if (name !== exchange) return false;
    if (type === "topic") return topicPattern(routingKey).test(`.${key}`);
    if (match) return matchesHeaders(match, properties.headers);
    return type !== "direct" || routingKey === key;
  });
}

/** For a key that has a dot before each of its words. */
function topicPattern(binding: string): RegExp {
  const word = "\\.[^.]*";
  const parts = binding.split(".").map((part) =>
    part === "#" ? `(${word})*` : part === "*" ? word : `\\.${part.replace(/\W/g, "\\$&")}`
  );
  return new RegExp(`^${parts.join("")}$`);
}

function matchesHeaders({ "x-match": mode, ...wanted }: Arguments, headers?: Uint8Array): boolean {
  const fields = splitTable(headers);
  const found = Object.entries(wanted).map(([name, value]) => scalarIn(fields, name) === value);
  return String(mode).startsWith("any") ? found.includes(true) : !found.includes(false);
}
