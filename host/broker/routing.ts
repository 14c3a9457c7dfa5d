// Where the broker would route a message, as far as a function's own bindings tell.

import type { Target } from "../contract/message.ts";
import type { Topology } from "./topology.ts";

/** On a headers exchange, any message may. */
export function leadsTo(target: Target, { queue, bindings }: Topology): boolean {
  if (typeof target === "string") return target === queue.name;
  const { routingKey: key = "" } = target;
  if (target.exchange === "") return key === queue.name;
  return bindings.some(({ exchange: { name, type = "topic" }, routingKey }) => {
    if (name !== target.exchange) return false;
    if (type === "topic") return topicPattern(routingKey).test(`.${key}`);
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
