// A project's functions as an AsyncAPI 3 document.

import { formatRoute } from "../config/route.ts";
import type { Binding, Settings } from "../config/settings.ts";
import type { JsonSchemas } from "../ipc/load.ts";
import { ENVELOPES } from "../message/envelopes/mod.ts";
import { HEADER } from "../message/header_names.ts";

type Json = Record<string, unknown>;

export interface Described {
  settings: Settings;
  schemas: JsonSchemas;
}

const BINDING_VERSION = "0.3.0";

const CORRELATION = { location: "$message.header#/correlation_id" };

const ERROR = {
  type: "object",
  required: ["code", "message", "id"],
  properties: { code: { type: "string" }, message: { type: "string" }, id: { type: "string" } },
};

const ERROR_REPLY = {
  summary: "The function did not produce a result.",
  contentType: "application/json",
  correlationId: CORRELATION,
  headers: {
    type: "object",
    required: [HEADER.error],
    properties: { [HEADER.error]: { type: "string" } },
  },
  payload: { type: "object", required: ["error"], properties: { error: ERROR } },
};

export function toAsyncApi(title: string, version: string, functions: readonly Described[]): Json {
  const channels: Json = {};
  const operations: Json = {};
  const messages: Json = { error: ERROR_REPLY };
  for (const { settings, schemas } of functions) {
    // An id may hold only these characters, and "-" is escaped too so that no two ids collide.
    const id = settings.name.replace(
      /[^\w.]/gu,
      (other) => `-${other.codePointAt(0)!.toString(16)}-`,
    );
    messages[`${id}--input`] = message(settings, schemas.input, `${id}--input`);
    messages[`${id}--result`] = message(settings, schemas.output, `${id}--result`);
    const envelope = settings.envelope && ENVELOPES[settings.envelope];
    const error = envelope ? `${settings.envelope}-enveloped-error` : "error";
    if (envelope) messages[error] ??= { ...ERROR_REPLY, payload: envelope.schema("error", ERROR) };
    channels[`${id}--reply`] = {
      address: null,
      description: "The queue that the request names as its replyTo.",
      messages: {
        result: reference(`components/messages/${id}--result`),
        error: reference(`components/messages/${error}`),
      },
    };
    const own = settings.broadcast ? [] : [[id, queueChannel(settings)] as const];
    const bound = settings.bindings.map((binding, index) =>
      [`${id}--${index + 1}`, exchangeChannel(binding)] as const
    );
    for (const [name, channel] of [...own, ...bound]) {
      channels[name] = {
        ...channel,
        messages: { input: reference(`components/messages/${id}--input`) },
      };
      operations[name] = {
        action: "receive",
        title: settings.name,
        channel: reference(`channels/${name}`),
        reply: {
          address: { location: "$message.header#/reply_to" },
          channel: reference(`channels/${id}--reply`),
        },
        bindings: { amqp: { ack: true, bindingVersion: BINDING_VERSION } },
        ...settings.http && { "x-http": settings.http.routes.map(formatRoute).join(", ") },
      };
    }
  }
  return {
    asyncapi: "3.0.0",
    info: { title, version },
    channels,
    operations,
    components: { messages },
  };
}

function queueChannel({ queue: { name, durable = true } }: Settings): Json {
  const queue = { name, durable, exclusive: false, autoDelete: false };
  return {
    address: address(name),
    bindings: { amqp: { is: "queue", queue, bindingVersion: BINDING_VERSION } },
  };
}

function exchangeChannel({ exchange, routingKey, arguments: match }: Binding): Json {
  const { name, type = "topic", durable = true } = exchange;
  const amqp = { is: "routingKey", exchange: { name, type, durable, autoDelete: false } };
  return {
    address: address(routingKey),
    bindings: { amqp: { ...amqp, bindingVersion: BINDING_VERSION } },
    "x-routing-key": routingKey,
    "x-match": match,
  };
}

/** AsyncAPI reads braces as parameters, and forbids the ? and # of a URL, which keys may have. */
function address(name: string): string | null {
  return /^[^{}?#]+$/.test(name) ? name : null;
}

function message(settings: Settings, schema: Json | undefined, id: string): Json {
  const { body } = settings;
  const envelope = settings.envelope && ENVELOPES[settings.envelope];
  const part = id.endsWith("--input") ? "input" : "result";
  const here = `#/components/messages/${id}/payload${envelope?.pointer(part) ?? ""}`;
  const value = schema && relocate(schema, here);
  const types = {
    json: "application/json",
    text: "text/plain",
    bytes: "application/octet-stream",
    form: "application/x-www-form-urlencoded",
  };
  return {
    contentType: body && part === "input" ? types[body] : (schema || envelope) && types.json,
    correlationId: CORRELATION,
    payload: envelope ? envelope.schema(part, value ?? {}) : value,
  };
}

/** A schema's references start at its own root, which is now `here` in the document. */
function relocate({ $schema: _, ...schema }: Json, here: string): Json {
  return JSON.parse(
    JSON.stringify(schema),
    (key, value) =>
      key === "$ref" && typeof value === "string" && value.startsWith("#")
        ? here + value.slice(1)
        : value,
  );
}

function reference(path: string): Json {
  return { $ref: `#/${path}` };
}
