import { messageOf } from "../../api/errors.ts";
import type { Broker } from "../../broker/connection/broker.ts";
import { ConnectError } from "../../broker/connection/connect.ts";
import { Caller } from "../../broker/rpc/caller.ts";
import { type Action, signalRun } from "../../fleet/run_signals.ts";
import type { Content } from "../../message/message.ts";
import { type Filter, FILTERS, listRuns, readRun } from "../../workflow/browse.ts";
import { decoded } from "../../workflow/view.ts";
import { bodyOf, BROKER_OPTIONS, withBroker } from "../addressing.ts";
import { type Command, type Invocation, UsageError } from "../command.ts";
import { optionsFor } from "../settings.ts";
import { complain, oneLine, print, safeJson } from "../terminal.ts";
import { type Located, locateRuns } from "./locate.ts";
import { describeRun, LIST_HEADER, listLine } from "./text.ts";

const DEFAULT_LIMIT = 100;

/** For each verb, its words after NAME, and those of its options that not all verbs take. */
const VERBS: Record<string, [words: string[], options: string[]]> = {
  list: [[], ["state", "limit", "all"]],
  show: [["ID"], ["limit", "all"]],
  notify: [["ID", "EVENT", "[VALUE]"], ["content-type", "message-id"]],
  cancel: [["ID"], []],
  retry: [["ID"], []],
};

export const command: Command = {
  words: `${Object.keys(VERBS).join("|")} NAME [ID] [EVENT] [VALUE]`,
  about: `Works on the runs of a workflow, given by its name or its queue.

  list NAME                      The newest runs
  show NAME ID                   A run's steps, results and errors, and what it waits for
  notify NAME ID EVENT [VALUE]   Sends it an event. VALUE is read as the BODY of "warren send"
  cancel NAME ID                 Stops it, and runs its undos
  retry NAME ID                  Tries a failed run again, or only the undos that have failed

list and show read the store, and need no host or broker.`,
  options: {
    "state": { value: "STATE", help: `List only these: ${FILTERS.join(", ")}` },
    "limit": { value: "COUNT", help: `The most runs to list, or steps to show (${DEFAULT_LIMIT})` },
    "all": { help: "List or show every one" },
    "json": { help: "Print JSON, for list one run a line. For notify, also label VALUE as JSON" },
    "content-type": { value: "TYPE", help: "Label VALUE with this type" },
    "message-id": { value: "ID", help: "Events with the same id count once (a new UUID)" },
    ...BROKER_OPTIONS,
    ...optionsFor("store"),
  },
  async run(invocation) {
    const [verb, name, id] = requireWords(invocation);
    if (verb === "list" || verb === "show") {
      const [filter, limit] = [filterOf(invocation), limitOf(invocation)];
      await using runs = await locateToRead(invocation, name);
      const json = invocation.has("json");
      await (verb === "list" ? list(runs, filter, limit, json) : show(runs, id, limit, json));
      return 0;
    }
    const action = await actionOf(invocation);
    await withBroker(invocation, (broker) => act(invocation, broker, action));
    return 0;
  },
};

async function list(
  { journal, scope }: Located,
  filter: Filter | undefined,
  limit: number,
  json: boolean,
): Promise<void> {
  let count = 0;
  for await (const run of listRuns(journal, scope, { filter, limit: limit + 1 })) {
    if (count === limit) return complain("There are older runs. --all lists them.");
    if (count++ === 0 && !json) print(LIST_HEADER);
    if (!print(json ? safeJson(run) : listLine(run))) return;
  }
  if (count === 0 && !json) print(filter ? `No runs are ${filter}.` : "No runs.");
}

async function show(runs: Located, id: string, limit: number, json: boolean): Promise<void> {
  const read = <Value>(valueOf: (content: Content) => Value) =>
    readRun(runs.journal, { scope: runs.scope, id }, valueOf);
  if (!json) return void print(describeRun(await read((content) => content), limit));
  const view = await read((content) => {
    const value = decoded(content);
    return value instanceof Uint8Array ? { base64: value.toBase64() } : value;
  });
  print(safeJson({ ...view, result: view.result ?? null, error: view.error ?? null }));
}

async function act(invocation: Invocation, broker: Broker, action: Action): Promise<void> {
  const [, name, id] = invocation.words;
  const session = await broker.session();
  await using runs = await locateRuns(invocation, name, session);
  const { journal, queue } = runs;
  const receipt = await signalRun(
    { session, caller: new Caller(broker), journal, queue },
    id,
    action,
  );
  print(invocation.has("json") ? safeJson(receipt) : oneLine(receipt.message));
}

/** The broker of `warren dev` stops with it, and its runs can still be read. */
function locateToRead(invocation: Invocation, name: string): Promise<Located> {
  return withBroker(
    invocation,
    async (broker) => locateRuns(invocation, name, await broker.session()),
  )
    .catch((error) => {
      if (!(error instanceof ConnectError) || error.rejected) throw error;
      complain(messageOf(error));
      return locateRuns(invocation, name, undefined);
    });
}

function requireWords(invocation: Invocation): readonly string[] {
  const [verb, , ...given] = invocation.words;
  const [words, options] = VERBS[verb];
  const missing = words.slice(given.length).find((word) => !word.startsWith("["));
  if (missing) throw new UsageError(`${missing} is missing`);
  if (given.length > words.length) {
    throw new UsageError(`There are too many words: ${verb} takes ${["NAME", ...words].join(" ")}`);
  }
  const foreign = Object.values(VERBS).flatMap(([, theirs]) => theirs)
    .find((option) => invocation.has(option) && !options.includes(option));
  if (foreign) throw new UsageError(`--${foreign} does not go with ${verb}`);
  return invocation.words;
}

async function actionOf(invocation: Invocation): Promise<Action> {
  const [kind, , , event, value] = invocation.words;
  if (kind === "cancel" || kind === "retry") return { kind };
  const contentType = invocation.text("content-type") ??
    (invocation.has("json") ? "application/json" : undefined);
  const messageId = invocation.text("message-id");
  return { kind: "notify", event, body: await bodyOf(value), contentType, messageId };
}

function filterOf(invocation: Invocation): Filter | undefined {
  const text = invocation.text("state");
  const filter = FILTERS.find((filter) => filter === text);
  if (filter === text) return filter;
  throw new UsageError(`--state must be one of ${FILTERS.join(", ")}; got "${text}"`);
}

function limitOf(invocation: Invocation): number {
  const text = invocation.text("limit");
  if (text === undefined) return invocation.has("all") ? Infinity : DEFAULT_LIMIT;
  if (invocation.has("all")) throw new UsageError("Choose either --limit or --all");
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new UsageError(`--limit must be a whole number above 0; got "${text}"`);
}
