// Celery's message protocol 2, in JSON. The headers name the task and say when it may run, and the
// body is `[args, kwargs, embed]`. `embed` holds signatures: the tasks that this one is to send when
// it has ended. A result is what Celery's `rpc://` backend reads from the queue in `replyTo`.

import { Buffer } from "node:buffer";
import { hash } from "node:crypto";
import { messageOf, Refusal } from "../../api/errors.ts";
import type { Headers, Target } from "../../api/message.ts";
import { reply } from "../../api/reply.ts";
import { formatSize } from "../../api/units.ts";
import { inflate } from "../body/inflate.ts";
import { type Compression, formatOf, quoteLabel } from "../body/labels.ts";
import { decodeBody, isJsonType, parseJson } from "../body/mod.ts";
import { readable, utf8, Writer } from "../bytes.ts";
import type { Content, Publication } from "../message.ts";
import { toPublication } from "../outgoing.ts";
import { type Field, isRecord, listIn, scalarIn, splitTable } from "../table.ts";
import type { Envelope, Sender, ShownError } from "./envelope.ts";

type Json = Record<string, unknown>;

const DEFAULT_QUEUE = "celery";

const PICKLE = "application/x-python-serialize";

const CHORD = "The task is part of a chord, which needs a result backend that stores its results";

/**
 * What follows one task may come to this many bytes more than `maxBody`. Each member of a group has
 * its own copy of the arguments, so a small body could otherwise ask for gigabytes.
 */
const ROOM_FOR_COPIES = 32 * 2 ** 20;

const JSON_LABELS = { contentType: "application/json", contentEncoding: "utf-8" };

/** By the header `compression`. What kombu calls gzip is in the zlib format. */
const COMPRESSIONS = new Map<unknown, Compression>([
  ["application/x-gzip", "deflate"],
  ["application/x-brotli", "brotli"],
  ["application/zstd", "zstd"],
]);

export const celery: Envelope = {
  decode({ body, properties }, maxBody) {
    const contentType = readable(properties.contentType);
    if (formatOf(contentType) === "bytes") {
      const format = contentType === PICKLE ? "pickle" : quoteLabel(contentType!);
      throw refusal(`The task is serialized with ${format}. Send it with serializer="json"`);
    }
    const label = scalarIn(splitTable(properties.headers), "compression");
    const compression = COMPRESSIONS.get(label);
    if (label && !compression) {
      throw refusal(
        `The task's compression is ${quoteLabel(String(label))}. Send it with compression="gzip"`,
      );
    }
    return decodeBody(
      compression ? inflate(body, compression, maxBody) : body,
      { contentType, contentEncoding: readable(properties.contentEncoding) },
      { body: "json", maxBody },
    );
  },

  open(body, message, sender) {
    const { args, kwargs, embed } = partsOf(body);
    const fields = splitTable(message.properties.headers);
    for (const name of ["eta", "expires"]) requireTime(name, scalarIn(fields, name));
    if (embed.chord) throw refusal(CHORD);
    refuseChords(embed.chain);
    refuseChords(embed.callbacks);
    const next = (result: unknown): Publication[] => {
      const canvas = new Canvas(message, sender, "success");
      for (const callback of listOf(embed.callbacks)) canvas.send(callback, [result]);
      const chain = listOf(embed.chain);
      if (chain.length > 0) canvas.send(chain.at(-1), [result], chain.slice(0, -1));
      return canvas.publications;
    };
    // A signature that cannot be sent must fail the task before its function has done anything.
    const passesOn = next(null).length > 0;
    return {
      input: { args: revive(args), kwargs: revive(kwargs) },
      pattern: textIn(fields, "task"),
      isRead: (isRequest) => passesOn || (isRequest && !ignoresResult(fields)),
      wrapReply: ({ value = null, options }) =>
        reply(value instanceof Uint8Array ? markBytes(value) : value, {
          ...options,
          contentType: undefined,
        }),
      afterSuccess: (reply) => passesOn ? next(parseJson(readable(jsonIn(reply)))) : [],
    };
  },

  wrapError: (error, request) => failureOf(idOf(request), error),

  reporting: {
    termsOf(fields) {
      const id = textIn(fields, "id");
      const hard = Number(listIn(fields, "timelimit")?.[0]);
      return {
        id: id && utf8(id).length <= 255 ? id : undefined,
        silent: ignoresResult(fields),
        notBefore: timeOf(scalarIn(fields, "eta")),
        expires: timeOf(scalarIn(fields, "expires")),
        timeout: hard > 0 ? Math.ceil(hard * 1000) : undefined,
      };
    },
    expiryHeader: "expires",

    // The result is already JSON, and may be large, so it is not parsed again.
    wrapSuccess(reply, request) {
      const id = JSON.stringify(idOf(request));
      const report = new Writer()
        .bytes(`{"task_id":${id},"status":"SUCCESS","traceback":null,"children":[],"result":`)
        .bytes(jsonIn(reply)).bytes("}");
      const { headers } = reply.properties;
      return { properties: { ...JSON_LABELS, headers }, body: report.take() };
    },

    afterFailure(error, body, message, sender) {
      const { embed } = partsOf(body);
      let problem: string | undefined;
      const canvas = new Canvas(message, sender, "failure");
      const attempt = (send: () => void): void => {
        try {
          send();
        } catch (thrown) {
          problem ??= messageOf(thrown);
        }
      };
      // The caller of a chain waits for its last task, and would otherwise wait for ever.
      for (const { options } of [...within(embed.chain), ...within(embed.chord)]) {
        const { task_id: id, reply_to: queue, ignore_result: silent } = Object(options);
        if (isName(id) && isName(queue) && !silent) attempt(() => canvas.report(id, queue, error));
      }
      for (const errback of error.dropped ? [] : listOf(embed.errbacks)) {
        attempt(() => {
          refuseChords(errback);
          canvas.send(errback, [idOf(message)]);
        });
      }
      return { reports: canvas.reports, publications: canvas.publications, problem };
    },
  },

  exchangeType: "direct",

  example(_, input) {
    const { args = [], kwargs = {} } = Object(input);
    return [args, kwargs, {}];
  },

  // No part of the body is `{ args, kwargs }`, so the body's items refer to a definition of it.
  pointer: (part) => part === "input" ? "/definitions/input" : "/properties/result",

  schema(part, value) {
    if (part === "input") {
      const { args = { type: "array" }, kwargs = { type: "object" } } = Object(value.properties);
      const items = [args, kwargs, { type: ["object", "null"] }];
      return { type: "array", minItems: 2, items, definitions: { input: value } };
    }
    const properties = part === "result"
      ? { status: { const: "SUCCESS" }, result: value }
      : { status: { enum: ["FAILURE", "REVOKED"] }, result: { type: "object" }, error: value };
    return {
      type: "object",
      required: ["task_id", "status", "result"],
      properties: { task_id: { type: "string" }, ...properties },
    };
  },
};

// Reading a task

function partsOf(body: unknown): { args: unknown[]; kwargs: Json; embed: Json } {
  if (isRecord(body) && "task" in body) {
    throw refusal("The task is in Celery's protocol 1. Send it with task_protocol = 2");
  }
  const [args, kwargs, embed] = Array.isArray(body) ? body : [];
  if (!Array.isArray(args) || !isRecord(kwargs) || !isRecord(embed ?? {})) {
    throw refusal('With envelope: "celery", the body must be JSON like [args, kwargs, {}]');
  }
  return { args, kwargs, embed: embed ?? {} };
}

/** Protocol 1 has its id only in the body and the `correlationId`. */
function idOf({ properties: { headers, correlationId, messageId } }: Content): string {
  return textIn(splitTable(headers), "id") ?? readable(correlationId ?? messageId) ?? "";
}

function ignoresResult(fields: Field[]): boolean {
  return scalarIn(fields, "ignore_result") === true;
}

function textIn(fields: Field[], name: string): string | undefined {
  const value = scalarIn(fields, name);
  return typeof value === "string" && value !== "" ? value : undefined;
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?$/;

/** In milliseconds since 1970. A time with no zone is in UTC, where `Date` would take it as local. */
function timeOf(value: unknown): number | undefined {
  const [, day, time, zone = "Z"] = ISO_TIME.exec(typeof value === "string" ? value : "") ?? [];
  const at = day ? Date.parse(`${day}T${time}${zone}`) : NaN;
  return Number.isNaN(at) ? undefined : at;
}

function requireTime(name: string, value: unknown): number | undefined {
  const at = timeOf(value);
  if (at !== undefined || value === undefined || value === null) return at;
  throw refusal(`The task's ${name} must be a time in ISO 8601; got ${quoteLabel(String(value))}`);
}

/** From kombu 5.3, a value that JSON lacks is `{ __type__, __value__ }`. Undefined if it is corrupt. */
const MARKED = new Map<unknown, (value: string) => unknown>([
  ["datetime", (text) => timeOf(text) === undefined ? undefined : new Date(timeOf(text)!)],
  // A `Date` would add a time zone to these, and a number would round a decimal.
  ["date", (text) => text],
  ["time", (text) => text],
  ["decimal", (text) => text],
  ["uuid", (hex) => /^[\da-f]{32}$/i.test(hex) ? toUuid(hex) : undefined],
  ["bytes", (text) => new TextEncoder().encode(text)],
  ["base64", (text) => /^[\w+/]*=*$/.test(text) ? fromBase64(text) : undefined],
]);

/** Replaces kombu's markers in place. One that an application has registered stays as it is. */
function revive(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  const json = value as Json;
  const keys = Object.keys(json);
  const read = keys.length === 2 && "__value__" in json && MARKED.get(json.__type__);
  if (!read) {
    for (const key of keys) json[key] = revive(json[key]);
    return json;
  }
  const text = json.__type__ === "uuid" ? Object(json.__value__).hex : json.__value__;
  const revived = typeof text === "string" ? read(text) : undefined;
  if (revived !== undefined) return revived;
  throw refusal(`The task has a value that is marked as ${json.__type__}, and is none`);
}

function fromBase64(text: string): Uint8Array {
  return new Uint8Array(Buffer.from(text, "base64"));
}

function markBytes(bytes: Uint8Array): Json {
  return { __type__: "base64", __value__: Buffer.from(bytes).toString("base64") };
}

function toUuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

function refusal(text: string): Refusal {
  return new Refusal("bad_input", text);
}

// Reporting an outcome

/** A result that was saved for a task whose caller ignored it may be missing. */
function jsonIn({ properties, body }: Content): Uint8Array {
  return body.length > 0 && isJsonType(readable(properties.contentType)) ? body : utf8("null");
}

/** The classes of `celery.exceptions` that a Python worker would have reported. */
const EXCEPTIONS = new Map([
  ["timeout", "TimeLimitExceeded"],
  ["crashed", "WorkerLostError"],
  ["out_of_memory", "WorkerLostError"],
]);

/** Celery makes up a class for an exception that it cannot find. `error` is for Warren's callers. */
function failureOf(id: string, error: ShownError): Json {
  const known = error.dropped ? "TaskRevokedError" : EXCEPTIONS.get(error.code);
  const result = {
    exc_type: known ?? "WarrenError",
    exc_module: known ? "celery.exceptions" : "warren",
    exc_message: [error.message, error.code],
  };
  const status = error.dropped ? "REVOKED" : "FAILURE";
  return { task_id: id, status, result, traceback: null, children: [], error };
}

// Sending the tasks that follow

interface Signature {
  task: string;
  args: unknown[];
  kwargs: Json;
  options: Json;
  /** Set if it stands for several tasks, which are in `kwargs`. */
  subtask_type?: unknown;
  /** It takes no result from the task before it. */
  immutable?: unknown;
}

function signatureOf(value: unknown): Signature {
  const { task, args, kwargs, options } = Object(value);
  const parts = { task, args: args ?? [], kwargs: kwargs ?? {}, options: options ?? {} };
  const fits = Array.isArray(parts.args) && isRecord(parts.kwargs) && isRecord(parts.options);
  if (fits && isName(task)) return { ...value as Json, ...parts };
  throw refusal("The task's chain, link or link_error holds something that is no signature");
}

/** Each signature in `value`, and those that they are made of. */
function* within(value: unknown): Generator<Json> {
  for (const signature of listOf(value).filter(isRecord)) {
    yield signature;
    if (!signature.subtask_type) continue;
    const { tasks, header, body } = Object(signature.kwargs);
    for (const part of [tasks, header, body]) yield* within(part);
  }
}

function refuseChords(signatures: unknown): void {
  for (const { subtask_type, options } of within(signatures)) {
    if (subtask_type === "chord" || Object(options).chord) throw refusal(CHORD);
  }
}

function listOf(value: unknown): unknown[] {
  return value === undefined || value === null ? [] : Array.isArray(value) ? value : [value];
}

function isName(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

/**
 * The messages that follow one task. "Canvas" is Celery's word for its chains, groups and links. A
 * signature becomes what `apply_async` would send in a Python worker.
 */
class Canvas {
  readonly publications: Publication[] = [];
  readonly reports: Publication[] = [];
  readonly #parent: string;
  readonly #parentName?: string;
  readonly #root: string;
  readonly #sender: Sender;
  readonly #occasion: string;
  #ids = 0;
  /** The bytes that further messages may still have. */
  #room: number;

  constructor(parent: Content, sender: Sender, occasion: "success" | "failure") {
    const fields = splitTable(parent.properties.headers);
    this.#parent = idOf(parent);
    this.#parentName = textIn(fields, "task");
    this.#root = textIn(fields, "root_id") ?? this.#parent;
    this.#room = sender.maxBody + ROOM_FOR_COPIES;
    this.#sender = sender;
    this.#occasion = occasion;
  }

  /** `given` goes before the signature's own arguments. `chain` follows it, last step first. */
  send(value: unknown, given: unknown[], chain: unknown[] = []): void {
    const signature = signatureOf(value);
    const args = signature.immutable ? signature.args : [...given, ...signature.args];
    switch (signature.subtask_type) {
      case "group":
        return this.#sendGroup(signature, args, chain);
      case "chain":
        return this.#sendChain(signature, args, chain);
      case "chunks":
        throw refusal("The task is followed by chunks. Use its group() in their place");
    }
    try {
      this.#add(this.publications, () => this.#message(signature, args, chain));
    } catch (error) {
      const code = error instanceof Refusal && error.code === "too_large" ? error.code : undefined;
      const text = `Cannot send the task ${quoteLabel(signature.task)}. ${messageOf(error)}`;
      throw new Refusal(code ?? "bad_input", text);
    }
  }

  /** Tells the caller who waits on `queue` that the task `id` will never run. */
  report(id: string, queue: string, error: ShownError): void {
    const labels = { correlationId: id, persistent: false };
    const { maxBody } = this.#sender;
    this.#add(this.reports, () => toPublication(queue, failureOf(id, error), labels, maxBody));
  }

  #add(list: Publication[], build: () => Publication): void {
    if (this.#room > 0) {
      const message = build();
      this.#room -= message.body.length + (message.properties.headers?.length ?? 0);
      if (this.#room >= 0) return void list.push(message);
    }
    const most = `maxBody and ${formatSize(ROOM_FOR_COPIES)}`;
    throw new Refusal("too_large", `The messages that follow the task come to more than ${most}`);
  }

  #sendGroup({ kwargs, options }: Signature, args: unknown[], chain: unknown[]): void {
    const { task_id: group_id = this.#newId(), ...shared } = options;
    for (const member of listOf(kwargs.tasks).map(signatureOf)) {
      // A member keeps the id and the reply queue that its caller waits on.
      const own = { group_id, ...shared, ...member.options };
      this.send({ ...member, options: own }, args, chain);
    }
  }

  #sendChain({ kwargs, options }: Signature, args: unknown[], chain: unknown[]): void {
    const { task_id, group_id, group_index, link, link_error, ...forFirst } = options;
    const steps = listOf(kwargs.tasks).map(signatureOf).map((step, index, { length }) => {
      const isLast = index === length - 1;
      const own = {
        ...index === 0 && forFirst,
        ...isLast && { task_id, group_id, group_index },
        ...step.options,
        link: [...listOf(step.options.link), ...listOf(isLast ? link : null)],
        link_error: [...listOf(step.options.link_error), ...listOf(link_error)],
      };
      return { ...step, options: own };
    });
    if (steps.length > 0) this.send(steps[0], args, [...chain, ...steps.slice(1).reverse()]);
  }

  #message({ task, kwargs, options }: Signature, args: unknown[], chain: unknown[]): Publication {
    const id = isName(options.task_id) ? options.task_id : this.#newId();
    const stamped = listOf(options.stamped_headers).filter(isName);
    const headers = {
      lang: "py",
      task,
      id,
      root_id: this.#root,
      parent_id: this.#parent,
      group: options.group_id ?? null,
      group_index: options.group_index ?? null,
      shadow: options.shadow ?? null,
      retries: 0,
      eta: timeHeader("eta", options.countdown || options.eta),
      expires: timeHeader("expires", options.expires),
      timelimit: [options.time_limit ?? null, options.soft_time_limit ?? null],
      ignore_result: options.ignore_result === true,
      ...stamped.length > 0 && {
        stamped_headers: stamped,
        stamps: Object.fromEntries(stamped.map((name) => [name, options[name]])),
      },
      ...Object(options.headers),
    } as Headers;
    const orNull = (list: unknown[]): unknown => list.length > 0 ? list : null;
    const embed = {
      callbacks: orNull(listOf(options.link)),
      errbacks: orNull(listOf(options.link_error)),
      chain: orNull(chain),
      chord: null,
    };
    const publication = toPublication(this.#targetOf(task, options), [args, kwargs, embed], {
      headers,
      messageId: id,
      correlationId: id,
      replyTo: isName(options.reply_to) ? options.reply_to : undefined,
      priority: (options.priority ?? undefined) as number | undefined,
    }, this.#sender.maxBody);
    return { ...publication, properties: { ...publication.properties, ...JSON_LABELS } };
  }

  #targetOf(task: string, { queue, exchange, routing_key: routingKey }: Json): Target {
    if (isName(exchange) && isName(routingKey)) return { exchange, routingKey };
    // Through the default exchange, since a bare name could be taken for a function's.
    const name = isName(queue) ? queue : this.#sender.queueFor(task, this.#parentName);
    return { exchange: "", routingKey: name ?? DEFAULT_QUEUE };
  }

  /** For a signature that has no id. A redelivery makes the same, so a receiver can tell it by that. */
  #newId(): string {
    return toUuid(hash("sha256", JSON.stringify([this.#parent, this.#occasion, this.#ids++])));
  }
}

/** A signature gives a time as seconds from now, as text, or as a marked `datetime`. */
function timeHeader(name: string, option: unknown): string | null {
  const at = typeof option === "number"
    ? Date.now() + option * 1000
    : requireTime(name, isRecord(option) ? option.__value__ : option);
  return at === undefined ? null : new Date(at).toISOString().replace("Z", "+00:00");
}
