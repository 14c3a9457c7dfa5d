// The rules of each `config` key. The host imports this; workers never do.

import { z } from "zod";
import {
  DURATION_RULE,
  formatDuration,
  formatSize,
  MAX_DELAY,
  parseDuration,
  parseSize,
  SIZE_RULE,
} from "../api/units.ts";
import { utf8 } from "../message/bytes.ts";
import { type EnvelopeName, ENVELOPES } from "../message/envelopes/mod.ts";
import { httpSchema } from "./http_schema.ts";
import { A_FUNCTION, A_POOL, A_SCHEMA } from "./portable.ts";

function measure(
  parse: (value: unknown) => number | undefined,
  rule: string,
  format: (amount: number) => string,
): (least: number, most: number) => z.ZodType<number> {
  return (least, most) =>
    z.unknown().transform((input, context) => {
      const amount = parse(input);
      if (amount !== undefined && amount >= least && amount <= most) return amount;
      const message = amount === undefined ? rule : `from ${format(least)} to ${format(most)}`;
      context.issues.push({ code: "custom", input, message });
      return z.NEVER;
    });
}

const duration = measure(parseDuration, DURATION_RULE, formatDuration);
const size = measure(parseSize, SIZE_RULE, formatSize);

function whole(least: number, most: number): z.ZodType<number> {
  const error = `a whole number from ${least} to ${most}`;
  return z.int(error).min(least, error).max(most, error);
}

function oneOf<const Values extends readonly string[]>(
  ...values: Values
): z.ZodType<Values[number]> {
  return z.enum(values, `one of ${values.map((value) => `"${value}"`).join(", ")}`);
}

/**
 * A schema or function in `config`. It stays in the worker, and arrives as a symbol: see
 * portable.ts.
 */
function opaque(description: string, rule: string): z.ZodType<symbol> {
  return z.custom<symbol>(
    (value) => typeof value === "symbol" && value.description === description,
    rule,
  );
}

const schema = opaque(A_SCHEMA, "a Standard Schema, as Zod, Valibot and ArkType make");
const keyOf = opaque(A_FUNCTION, "a function, as in (input) => input.id");
const POOL_RULE = "a Pool of the package pg";

const flag = z.boolean("true or false");
const key = z.string("a string")
  .refine((text) => utf8(text).length <= 255, "at most 255 bytes")
  .refine((text) => text.isWellFormed(), "text without a lone surrogate");
const name = key.min(1, "a name of at least one character")
  // RabbitMQ strips these from a name that it declares, but not from one that it routes to.
  .regex(/^[^\r\n]*$/, "a name without a line break");
const table = z.record(
  key,
  z.union([z.string(), z.number(), z.boolean()], "a string, a number or a boolean"),
  "an object",
);

export const configSchema = z.strictObject({
  queue: z.union([
    name,
    z.strictObject({
      name: name.optional(),
      type: oneOf("classic", "quorum").optional(),
      durable: flag.optional(),
      arguments: table.optional(),
      declare: flag.optional(),
    }),
  ], "a name, or { name, type, durable, arguments, declare }").optional(),
  routingKey: z.union(
    [key, z.array(key).min(1, "a list of at least one key")],
    "a string or a list of strings",
  ).optional(),
  exchange: z.union([
    name,
    z.strictObject({
      name,
      type: oneOf("direct", "fanout", "topic", "headers").optional(),
      durable: flag.optional(),
    }),
  ], "a name, or { name, type, durable }").optional(),
  match: z.strictObject({ all: table.optional(), any: table.optional() }, "an object")
    .refine(({ all, any }) => !all !== !any, "either { all: {...} } or { any: {...} }").optional(),
  broadcast: flag.default(false),
  reply: flag.default(true),
  body: oneOf("json", "text", "bytes", "form").optional(),
  input: schema.optional(),
  output: schema.optional(),
  concurrency: whole(1, 65535).optional(),
  timeout: duration(1, 864e5).prefault("30s"),
  memory: size(2 ** 25, 2 ** 36).prefault("256MB"),
  maxBody: size(1, 2 ** 29).prefault("16MB"),
  idle: z.union([z.literal(false), duration(0, MAX_DELAY)], `false, or ${DURATION_RULE}`)
    .prefault("5m"),
  retry: z.union([
    z.literal(false),
    z.strictObject({
      attempts: whole(1, 1_000_000).optional(),
      for: duration(1, MAX_DELAY).optional(),
      delay: duration(0, MAX_DELAY).optional(),
      factor: z.number("a number").min(1, "at least 1").optional(),
      maxDelay: duration(0, MAX_DELAY).optional(),
    }),
  ], "false, or { attempts, for, delay, factor, maxDelay }").optional(),
  breaker: z.union([
    z.boolean(),
    z.strictObject({
      after: whole(1, 1_000_000).optional(),
      // The next probe waits unacked, and the broker allows that only so long.
      wait: duration(1, 10 * 60_000).optional(),
    }),
  ], "true, or { after, wait }").optional(),
  idempotency: z.union([
    z.boolean(),
    z.strictObject({ key: keyOf.optional(), ttl: duration(1, MAX_DELAY).optional() }),
  ], "true, or { key, ttl }").optional(),
  rateLimit: z.strictObject({
    limit: whole(1, 1e9),
    per: duration(1, 366 * 864e5),
    burst: whole(1, 1e9).optional(),
  }, "{ limit, per, burst }").optional(),
  orderBy: keyOf.optional(),
  batch: z.strictObject({
    size: whole(1, 65535),
    wait: duration(0, 5 * 60_000).prefault("100ms"),
  }, "{ size, wait }").optional(),
  schedule: z.union([
    z.string().min(1, "a cron expression"),
    z.strictObject({
      cron: z.string("a cron expression"),
      timezone: z.string("a name").optional(),
    }),
  ], "a cron expression, or { cron, timezone }").optional(),
  http: httpSchema.optional(),
  group: z.string("a name").regex(/^[\w.-]{1,64}$/, "a name of up to 64 letters, digits, _ . or -")
    .optional(),
  transaction: z.union([z.literal(false), opaque(A_POOL, POOL_RULE)], POOL_RULE).optional(),
  workflow: z.union([
    z.boolean(),
    z.strictObject({ id: keyOf.optional(), keep: duration(1, MAX_DELAY).optional() }),
  ], "true, or { id, keep }").optional(),
  envelope: oneOf(...Object.keys(ENVELOPES) as EnvelopeName[]).optional(),
  taskRoutes: z.record(key, name, 'an object such as { "reports.*": "reports" }').optional(),
}, "an object");

export type ParsedConfig = z.output<typeof configSchema>;
