// What the commands that talk to a broker share: finding a function's queue, and building a message.

import type { PublishOptions } from "../api/message.ts";
import { Broker } from "../broker/connection/broker.ts";
import { targetOf } from "../broker/topology/names.ts";
import type { Settings } from "../config/settings.ts";
import { NO_BYTES, utf8 } from "../message/bytes.ts";
import type { Publication } from "../message/message.ts";
import { toPublication } from "../message/outgoing.ts";
import { loadAll } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { type Invocation, type Options, UsageError } from "./command.ts";
import { showWarnings } from "./logging.ts";
import { DEFAULT_URL, FUNCTIONS_OPTION, optionsFor, placeOf, setting } from "./settings.ts";
import { complain } from "./terminal.ts";

export const BROKER_OPTIONS: Options = { ...FUNCTIONS_OPTION, ...optionsFor("amqp-url") };

export const MESSAGE_OPTIONS: Options = {
  "json": { help: "Label the body application/json" },
  "content-type": { value: "TYPE", help: "Label the body with this type" },
  "header": { value: "NAME=VALUE", short: "H", multiple: true, help: "Add a header" },
  "message-id": { value: "ID", help: "Set the messageId (a new UUID)" },
  "exchange": { value: "NAME", help: "Publish to this exchange, with NAME as the routing key" },
  "timeout": { value: "DURATION", help: "How long to wait (30s)" },
  ...BROKER_OPTIONS,
};

export const ABOUT_MESSAGE =
  "NAME is a function or a queue. BODY goes as it is, and - reads it from standard input.\n" +
  "Unless labelled, it reaches the function as text, or parsed if it is a JSON object or array.";

/** Runs `work` with a connection, which is an error if it cannot be had now. */
export async function withBroker<Result>(
  invocation: Invocation,
  work: (broker: Broker) => Promise<Result>,
): Promise<Result> {
  showWarnings();
  const broker = new Broker(setting(invocation, "amqp-url") ?? DEFAULT_URL, "warren command");
  await broker.open(false);
  try {
    return await work(broker);
  } finally {
    await broker.close();
  }
}

/** The settings of the function called `name`, or nothing if it names no function. */
export async function settingsOf(
  invocation: Invocation,
  name: string,
): Promise<Settings | undefined> {
  const [finding] = await loadAll(readProject(placeOf(invocation)), name);
  // A host may well be serving its last good version.
  if (finding?.problem) complain(`${finding.problem.message}\nTaking "${name}" as a queue's name.`);
  return finding?.definition?.settings;
}

export async function bodyOf(word: string | undefined): Promise<Uint8Array> {
  if (word === "-") return await new Response(Deno.stdin.readable).bytes();
  return word === undefined ? NO_BYTES : utf8(word);
}

export async function publicationOf(
  invocation: Invocation,
  options: PublishOptions,
): Promise<Publication> {
  const [name, word] = invocation.words;
  const headers = invocation.list("header").map((header) => {
    const match = /^([^=:]+?)\s*[=:]\s*(.*)$/s.exec(header);
    if (!match) throw new UsageError("--header must look like NAME=VALUE");
    return match.slice(1);
  });
  const exchange = invocation.text("exchange");
  const settings = exchange === undefined ? await settingsOf(invocation, name) : undefined;
  const target = exchange === undefined
    ? settings ? targetOf(settings) : name
    : { exchange, routingKey: name };
  const contentType = invocation.text("content-type") ??
    (invocation.has("json") ? "application/json" : undefined);
  const publication = toPublication(target, await bodyOf(word), {
    ...options,
    contentType,
    messageId: invocation.text("message-id"),
    headers: headers.length > 0 ? Object.fromEntries(headers) : undefined,
  }, Infinity);
  publication.properties.contentType = contentType;
  return publication;
}
