import { formatRoute } from "./route.ts";
import type { Binding, Settings } from "./settings.ts";

/** Where a function's messages come from, in one line. */
export function describeBinding(settings: Settings): string {
  const { http, schedule } = settings;
  const route = http?.routes.map(formatRoute).join(", ");
  const ticks = schedule && `at ${schedule.cron} (${schedule.timezone})`;
  return [describeQueue(settings), route, ticks].filter(Boolean).join(
    "; ",
  );
}

function describeQueue({ queue, bindings, broadcast }: Settings): string {
  const source = broadcast
    ? "a queue for each host"
    : `${queue.type ?? ""} queue ${queue.name}`.trim();
  if (bindings.length === 0) return source;
  const [{ exchange }] = bindings;
  const keys = exchange.type === "fanout" ? "" : ` on ${bindings.map(describeKey).join(", ")}`;
  return `${source}, from ${
    exchange.type ? `${exchange.type} ` : ""
  }exchange ${exchange.name}${keys}`;
}

export function describeKey({ routingKey, arguments: match }: Binding): string {
  if (!match) return routingKey || '""';
  const { "x-match": mode, ...headers } = match;
  const pairs = Object.entries(headers).map(([name, value]) => `${name}=${value}`);
  return pairs.join(String(mode).startsWith("all") ? " and " : " or ");
}
