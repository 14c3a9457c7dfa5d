// A value to start from when trying a function, made from its JSON Schema.

import { textMatching } from "./pattern_example.ts";

type Schema = Record<string, unknown>;

/** A schema may refer to itself, and be as wide as it likes. */
const MAX_DEPTH = 8;
const MAX_VALUES = 500;
const MAX_ITEMS = 50;
const MAX_TEXT = 500;

const FORMATS = new Map<unknown, string>([
  ["email", "ada@example.com"],
  ["uri", "https://example.com/"],
  ["hostname", "example.com"],
  ["date", "2030-01-31"],
  ["date-time", "2030-01-31T09:30:00Z"],
  ["duration", "P1D"],
  ["ipv4", "192.0.2.1"],
  ["ipv6", "2001:db8::1"],
]);

/** For schemas that name a format and give no pattern. Where there is one, it may allow less. */
const FORMATS_WITHOUT_PATTERN = new Map<unknown, string>([
  ["uuid", "00000000-0000-4000-8000-000000000000"],
  ["time", "09:30:00Z"],
]);

export function exampleOf(root: Schema): unknown {
  let values = 0;
  /** `variant` tells apart the items of a list that must have no two alike. */
  const make = (node: unknown, depth: number, variant: number): unknown => {
    const schema: Schema = Object(node);
    if (depth > MAX_DEPTH || ++values > MAX_VALUES) return undefined;
    const stated = [listOf(schema.examples)[0], schema.default, schema.const]
      .concat(listOf(schema.enum)[variant]).find((value) => value !== undefined);
    if (stated !== undefined) return stated;
    const inner = (child: unknown, nth = variant): unknown => make(child, depth + 1, nth);
    if (typeof schema.$ref === "string") {
      return inner(schema.$ref.split("/").slice(1).reduce((at, key) => Object(at[key]), root));
    }
    const [choice] = listOf(schema.anyOf ?? schema.oneOf);
    if (choice) return inner(choice);
    const parts = listOf(schema.allOf).map((part): Schema => Object(part));

    switch (listOf(schema.type)[0] ?? schema.type) {
      case "object": {
        const properties: Schema = Object(schema.properties);
        const names = new Set([...Object.keys(properties), ...listOf(schema.required).map(String)]);
        const own = [...names].map((name) => [
          name,
          inner(properties[name] ?? schema.additionalProperties),
        ]);
        return Object.assign(Object.fromEntries(own), ...parts.map((part) => inner(part)));
      }
      case "array": {
        // Draft 7 writes a tuple as a list of `items`, and later drafts as `prefixItems`.
        const tuple = schema.prefixItems ?? schema.items;
        const length = Math.min(
          MAX_ITEMS,
          Number(schema.minItems) || 1,
          Number(schema.maxItems ?? MAX_ITEMS),
        );
        const items = Array.isArray(tuple)
          ? tuple.map((item) => inner(item))
          : Array.from({ length }, (_, nth) => inner(tuple, schema.uniqueItems ? nth : variant));
        return items.filter((item) => item !== undefined);
      }
      case "string":
        return textFor(schema, [schema, ...parts].flatMap(patternIn), variant);
      case "integer":
        return numberFor({ multipleOf: 1, ...schema }, variant);
      case "number":
        return numberFor(schema, variant);
      case "boolean":
        return variant > 0;
      default: {
        const [only, ...more] = parts.map((part) => inner(part));
        return more.length > 0 && typeof only === "object"
          ? Object.assign({}, only, ...more)
          : only ?? null;
      }
    }
  };
  return make(root, 0, 0);
}

function patternIn({ pattern }: Schema): string[] {
  return typeof pattern === "string" ? [pattern] : [];
}

function textFor(schema: Schema, patterns: string[], variant: number): string {
  const least = Math.min(MAX_TEXT, Number(schema.minLength ?? 0));
  const most = Number(schema.maxLength ?? Infinity);
  if (FORMATS.has(schema.format)) return FORMATS.get(schema.format)!;
  if (patterns.length === 0) {
    return FORMATS_WITHOUT_PATTERN.get(schema.format) ??
      `${variant || ""}text`.padEnd(least, "x").slice(0, most);
  }
  // Several patterns are mostly a prefix, something inside and a suffix, so their texts are joined.
  const place = (pattern: string): number =>
    Number(/^\^\.\*/.test(pattern) || !pattern.startsWith("^")) + Number(/[^*]\$$/.test(pattern));
  const ordered = patterns.toSorted((a, b) => place(a) - place(b));
  let text = "";
  for (const extra of [1, 0, least - 1, least, 2, 3, 4, 8, 16]) {
    text = ordered.map((pattern) => textMatching(pattern, Math.max(0, extra) + variant)).join("");
    if (text.length >= least && text.length <= most) return text;
  }
  return text.padEnd(least, "x").slice(0, most);
}

function numberFor(schema: Schema, variant: number): number {
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf } = schema;
  const low = Number(minimum ?? exclusiveMinimum ?? -Infinity);
  const high = Number(maximum ?? exclusiveMaximum ?? Infinity);
  const step = Number(multipleOf ?? 1);
  const fits = (n: number): boolean =>
    Number.isFinite(n) && n >= low && n <= high && n !== exclusiveMinimum && n !== exclusiveMaximum;
  // 15 digits drop the noise of a product such as 3 * 0.1.
  const nearby = [Math.max(1, low), high - step].flatMap((from) =>
    [0, 1].map((more) => Number(((Math.ceil(from / step) + variant + more) * step).toPrecision(15)))
  );
  return nearby.find(fits) ?? (low + high) / 2;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
