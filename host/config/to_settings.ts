// From a function's `config` to its `Settings`: defaults, and the rules that span several keys.

import { utf8 } from "../message/bytes.ts";
import { ENVELOPES } from "../message/envelopes/mod.ts";
import { refuseCombinations } from "./combinations.ts";
import { parseOrExplain } from "./explain.ts";
import { flowOf, needsStore } from "./flow_settings.ts";
import { httpSettingsOf } from "./http_schema.ts";
import { retryPolicyOf } from "./retry_policy.ts";
import { configSchema, type ParsedConfig } from "./schema.ts";
import type { Binding, QueueSpec, Settings } from "./settings.ts";

/** The topic exchange that a `routingKey` binds on when `config` names no other. */
const DEFAULT_EXCHANGE = "warren";

/** AMQP allows 255 bytes, and the names that Warren derives from a queue's must fit too. */
const MAX_QUEUE_NAME = 250;
const MAX_PREFIXED_NAME = 210;

/** Throws an error that names the key and the value if `config` is not valid. */
export function toSettings(
  name: string,
  config: unknown = {},
  hooks: Settings["hooks"] = { onFailure: false, onStop: false },
): Settings {
  const parsed = parseOrExplain(configSchema, config, "config");
  refuseCombinations(parsed);
  const { broadcast, reply, body, timeout, memory, maxBody, idle, http, envelope } = parsed;
  const retry = retryPolicyOf(parsed.retry);
  const queue = queueOf(name, parsed);
  return {
    name,
    broadcast,
    reply,
    body,
    timeout,
    memory,
    maxBody,
    idle,
    http: http === undefined ? undefined : httpSettingsOf(http),
    envelope,
    group: parsed.group,
    transaction: !!parsed.transaction,
    hooks,
    retry,
    ...flowOf(parsed, retry),
    validates: { input: !!parsed.input, output: !!parsed.output },
    queue,
    bindings: bindingsOf(name, queue.name, parsed),
  };
}

function queueOf(functionName: string, config: ParsedConfig): QueueSpec {
  const stated = typeof config.queue === "string" ? { name: config.queue } : config.queue ?? {};
  const { name = functionName, durable, declare = true } = stated;
  const { "x-queue-type": typeArgument, ...others } = stated.arguments ?? {};
  const type = stated.type ?? typeArgument;

  const refuse = (rule: string): never => {
    throw new TypeError(`config.queue (${JSON.stringify(name)}) ${rule}`);
  };
  const prefixed = config.broadcast || config.orderBy || needsStore(config);
  const limit = prefixed ? MAX_PREFIXED_NAME : MAX_QUEUE_NAME;
  if (utf8(name).length > limit) refuse(`must have a name of at most ${limit} bytes`);
  if (/^(amq|warren)\./.test(name)) refuse('must not start with "amq." or "warren."');
  // The schema has checked a stated name, but not one that comes from a file.
  if (/[\r\n]/.test(name)) refuse("must not have a line break in its name");
  const flag = ["durable", "auto_delete"].find((key) => key in others);
  if (flag) {
    refuse(`has "${flag}" in its arguments, which is none. Did you mean config.queue.durable?`);
  }
  if (typeArgument !== undefined && typeArgument !== type) {
    refuse(`has the type "${type}", but the argument x-queue-type is "${typeArgument}"`);
  }
  if (type !== undefined && type !== "classic" && type !== "quorum") {
    return refuse(`must be a classic or a quorum queue; got x-queue-type "${type}"`);
  }
  if (type === "quorum" && durable === false) refuse("is a quorum queue, which is always durable");
  if (config.broadcast && (!declare || durable === false)) {
    refuse("cannot set declare or durable to false: with broadcast, each host makes its own queue");
  }
  return { name, type, durable, arguments: others, declare };
}

function bindingsOf(functionName: string, queue: string, config: ParsedConfig): Binding[] {
  const { routingKey, match, broadcast } = config;
  const stated = typeof config.exchange === "string" ? { name: config.exchange } : config.exchange;
  if (match) {
    if (!stated || (stated.type ?? "headers") !== "headers") {
      throw new TypeError('config.match needs config.exchange: { name, type: "headers" }');
    }
    const headers = match.all ?? match.any ?? {};
    if ("x-match" in headers) {
      throw new TypeError('config.match cannot hold "x-match": its key, all or any, says that');
    }
    // Without "-with-x" the broker skips headers that start with "x-", and so matches too much.
    const suffix = Object.keys(headers).some((name) => name.startsWith("x-")) ? "-with-x" : "";
    const mode = `${match.all ? "all" : "any"}${suffix}`;
    const exchange = { ...stated, type: "headers" } as const;
    if (routingKey === undefined) {
      return [{ exchange, routingKey: "", arguments: { ...headers, "x-match": mode } }];
    }
    throw new TypeError("config.routingKey cannot go with config.match: only headers are matched");
  }
  if (!stated && routingKey === undefined && !broadcast) return [];
  let exchange = stated ?? { name: DEFAULT_EXCHANGE };
  // The envelope's framework declares this exchange too, and fails if it has another type.
  const type = config.envelope && ENVELOPES[config.envelope].exchangeType;
  if (type && exchange.name === queue) exchange = { ...exchange, type: exchange.type ?? type };
  const keys = new Set([routingKey ?? functionName].flat());
  return [...keys].map((routingKey) => ({ exchange, routingKey }));
}
