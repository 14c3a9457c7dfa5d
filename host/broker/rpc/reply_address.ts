import type { Target } from "../../api/message.ts";

/**
 * Where a `replyTo` leads if no queue has that name, the likeliest place first. Up to RabbitMQ 4.1,
 * an AMQP 1.0 caller's address arrives as that caller wrote it.
 */
export function targetsOf(replyTo: string): Target[] {
  const slash = replyTo.indexOf("/");
  if (slash < 0) return [];
  const spring = { exchange: replyTo.slice(0, slash), routingKey: replyTo.slice(slash + 1) };
  const amqp10 = amqp10Target(replyTo);
  return amqp10 ? [amqp10, spring] : [spring];
}

function amqp10Target(address: string): Target | undefined {
  const [, queue] = /^\/(?:queues|queue|amq\/queue)\/([^/]+)$/.exec(address) ?? [];
  if (queue) return unescape(queue);
  const [, exchange, key = ""] = /^\/exchanges?\/([^/]+)(?:\/([^/]*))?$/.exec(address) ?? [];
  return exchange ? { exchange: unescape(exchange), routingKey: unescape(key) } : undefined;
}

function unescape(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    // The older forms of address leave a % as it is.
    return part;
  }
}
