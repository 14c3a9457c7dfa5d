import type { Session } from "../broker/connection/session.ts";
import type { Reading } from "../broker/dead/browse.ts";
import {
  choosesAll,
  type Filter,
  listDead,
  purgeDead,
  replayDead,
  type Source,
} from "../broker/dead/dead_queue.ts";
import type { DeadLetter } from "../broker/dead/stored_letter.ts";
import { exists } from "../broker/topology/inspect.ts";
import { deadQueue } from "../broker/topology/names.ts";
import { parseDuration } from "../api/units.ts";
import { stringifyJson } from "../message/body/mod.ts";
import { showMessage } from "../message/show_message.ts";
import { bodyOf, BROKER_OPTIONS, settingsOf, withBroker } from "./addressing.ts";
import { columns, type Command, type Invocation, UsageError } from "./command.ts";
import { stopSignal } from "./signals.ts";
import { complain, oneLine, plain, print, progressBar, safeJson } from "./terminal.ts";

interface Job {
  session: Session;
  source: Source;
  filter: Filter;
  reading: Reading;
  /** In place of the replayed letter's own. */
  body?: Uint8Array;
  json: boolean;
  /** Prints a line in place of the progress bar. False once no one reads the output. */
  say(line: string): boolean;
}

/** Resolves with the exit code. */
type Action = (job: Job) => Promise<number>;

const ACTIONS: Record<string, Action> = { list, show, replay, purge };

export const command: Command = {
  words: "list|show|replay|purge NAME [ID]",
  about: "Works on the dead letters of a function or a queue. list and show delete nothing.\n" +
    "replay sends them back with fresh attempts, and purge deletes them; both need a filter or --all.",
  options: {
    id: { value: "ID", multiple: true, help: "Only this dead letter" },
    error: { value: "CODE", help: "Only those with this error code" },
    since: { value: "TIME", help: "Only those from then on: 2h (ago), or 2030-01-31T09:00Z" },
    until: { value: "TIME", help: "Only those up to then" },
    all: { help: "Replay or purge every one" },
    body: { value: "BODY", help: "Replay one with this body instead; - reads standard input" },
    json: { help: "Print JSON: for list and show, one dead letter a line" },
    ...BROKER_OPTIONS,
  },
  async run(invocation) {
    const [verb, name] = invocation.words;
    const action = ACTIONS[verb];
    const filter = filterOf(invocation);
    if ((action === replay || action === purge) && choosesAll(filter) !== invocation.has("all")) {
      throw new UsageError(
        `${verb} needs either --all or a filter: an ID, --error, --since or --until`,
      );
    }
    if (invocation.has("body") && (action !== replay || filter.ids?.length !== 1)) {
      throw new UsageError("--body goes with replay and one ID");
    }
    const settings = await settingsOf(invocation, name);
    const source = { queue: settings?.queue.name ?? name, broadcast: settings?.broadcast ?? false };
    const body = invocation.has("body") ? await bodyOf(invocation.text("body")) : undefined;
    return await withBroker(invocation, async (broker) => {
      const session = await broker.session();
      if (!settings && !await exists(session, deadQueue(name))) {
        throw new Error(
          `"${name}" is no function here, and there is no queue "${deadQueue(name)}"`,
        );
      }
      return await perform(action, { session, source, filter, body, json: invocation.has("json") });
    });
  },
};

/** A signal stops any action in good order, since a reader that is cut off can repeat letters. */
async function perform(action: Action, job: Omit<Job, "reading" | "say">): Promise<number> {
  const bar = progressBar();
  const signal = stopSignal();
  signal.onabort = () => complain("Stopping. Signal again to end at once.");
  const onWait = (): void => complain("Waiting for another reader of these dead letters.");
  const say = (line: string): boolean => {
    bar.clear();
    return print(line);
  };
  const code = await action({ ...job, say, reading: { signal, onWait, progress: bar.update } })
    .finally(bar.clear);
  return signal.aborted ? 130 : code;
}

async function list({ session, source, filter, reading, json, say }: Job): Promise<number> {
  let count = 0;
  for await (const letter of listDead(session, source, filter, reading)) {
    if (count++ === 0 && !json) say(row("ID", "FAILED AT", "ATTEMPTS", "ERROR", "MESSAGE"));
    const { id, failedAt = "", attempts = "", error = "", errorMessage = "" } = letter;
    if (!say(json ? toJson(letter) : row(id, failedAt, `${attempts}`, error, errorMessage))) break;
  }
  if (count === 0 && !json && !reading.signal?.aborted) say("No dead letters.");
  return 0;
}

/** The first that matches, or each of the given ids. */
async function show({ session, source, filter, reading, json, say }: Job): Promise<number> {
  let count = 0;
  for await (const letter of listDead(session, source, filter, reading)) {
    say(json ? toJson(letter) : describe(letter));
    if (++count >= (filter.ids?.length ?? 1)) break;
  }
  if (count === 0 && !reading.signal?.aborted) complain("No dead letter matches.");
  return count === 0 ? 1 : 0;
}

async function replay(job: Job): Promise<number> {
  const { session, source, filter, reading, body } = job;
  return conclude(job, "replayed", await replayDead(session, source, filter, { ...reading, body }));
}

async function purge(job: Job): Promise<number> {
  const { session, source, filter, reading } = job;
  return conclude(job, "purged", await purgeDead(session, source, filter, reading));
}

function conclude({ filter: { ids }, json, say }: Job, verb: string, count: number): number {
  const sentence = `${count} dead letter${count === 1 ? "" : "s"} ${verb}.`;
  say(json ? JSON.stringify({ [verb]: count }) : sentence);
  return ids && count < ids.length ? 1 : 0;
}

function filterOf(invocation: Invocation): Filter {
  const ids = [...invocation.words.slice(2), ...invocation.list("id")];
  return {
    ids: ids.length > 0 ? ids : undefined,
    error: invocation.text("error"),
    since: timeOf(invocation, "since", "00:00"),
    until: timeOf(invocation, "until", "23:59:59.999"),
  };
}

/** A date alone stands for its `hour`, in UTC as dead letters are listed. */
function timeOf(invocation: Invocation, option: string, hour: string): number | undefined {
  const text = invocation.text(option);
  if (text === undefined) return undefined;
  const ago = parseDuration(text);
  if (ago !== undefined) return Date.now() - ago;
  const [day] = /^\d{4}-\d\d-\d\d/.exec(text) ?? [""];
  // February 30 would be read as a day in March.
  const isDay = new Date(day).toJSON()?.startsWith(day);
  const at = isDay && Date.parse(text === day ? `${day}T${hour}Z` : text);
  if (at) return at;
  throw new UsageError(
    `--${option} must be like 5m (minutes ago), 2h, 30d or 2030-01-31T09:00Z; got "${text}"`,
  );
}

function row(
  id: string,
  failedAt: string,
  attempts: string,
  error: string,
  message: string,
): string {
  const widths = [12, 24, 8, 13, 0];
  return [id, failedAt, attempts, error, message.slice(0, 100)]
    .map((cell, at) => oneLine(cell).padEnd(widths[at])).join("  ").trimEnd();
}

function toJson({ message, ...verdict }: DeadLetter): string {
  return safeJson({ ...verdict, ...showMessage(message) });
}

function describe({ message, ...verdict }: DeadLetter): string {
  const { body, bodyEncoding, headers, properties, ...route } = showMessage(message);
  const rows = [
    ...Object.entries({ ...verdict, ...route, ...properties }),
    ...Object.entries(headers).map(([name, value]) => [`header ${name}`, value] as const),
  ].filter(([, value]) => value !== undefined)
    .map(([name, value]) =>
      [name, typeof value === "string" ? value : stringifyJson(value)].map(oneLine)
    );
  return `${columns(rows)}\n\nbody (${bodyEncoding}):\n${plain(body)}\n`;
}
