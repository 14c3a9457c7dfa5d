// A value to start from when trying a function, made from its JSON Schema.

type Schema = Record<string, unknown>;

/** A schema may refer to itself, and be as wide as it likes. */
const MAX_DEPTH = 8;
const MAX_VALUES = 500;

const FORMATS = new Map<unknown, string>([
  ["email", "ada@example.com"],
  ["uri", "https://example.com/"],
  ["uuid", "00000000-0000-4000-8000-000000000000"],
  ["date", "2030-01-31"],
  ["time", "09:30:00Z"],
  ["date-time", "2030-01-31T09:30:00Z"],
  ["ipv4", "192.0.2.1"],
]);

export function exampleOf(root: Schema): unknown {
  let values = 0;
  const make = (node: unknown, depth: number): unknown => {
    const schema: Schema = Object(node);
    if (depth > MAX_DEPTH || ++values > MAX_VALUES) return undefined;
    const stated = [first(schema.examples), schema.default, schema.const, first(schema.enum)]
      .find((value) => value !== undefined);
    if (stated !== undefined) return stated;
    const inner = (child: unknown): unknown => make(child, depth + 1);
    if (typeof schema.$ref === "string") {
      return inner(schema.$ref.split("/").slice(1).reduce((at, key) => Object(at[key]), root));
    }
    const choice = first(schema.anyOf ?? schema.oneOf);
    if (choice) return inner(choice);
    if (Array.isArray(schema.allOf)) return Object.assign({}, ...schema.allOf.map(inner));

    switch (first(schema.type) ?? schema.type) {
      case "object":
        return Object.fromEntries(
          Object.entries(Object(schema.properties)).map(([name, child]) => [name, inner(child)]),
        );
      case "array": {
        const count = Math.min(10, Number(schema.minItems) || 1, Number(schema.maxItems ?? 10));
        const items = Array.isArray(schema.prefixItems)
          ? schema.prefixItems
          : Array(count).fill(schema.items);
        return items.map(inner).filter((item) => item !== undefined);
      }
      case "string":
        return FORMATS.get(schema.format) ?? "text"
          .padEnd(Math.min(200, Number(schema.minLength ?? 0)), "x")
          .slice(0, Number(schema.maxLength ?? 200));
      case "integer":
      case "number":
        return numberFor(schema);
      case "boolean":
        return false;
      default:
        return null;
    }
  };
  return make(root, 0);
}

function numberFor({ minimum, maximum, exclusiveMinimum, exclusiveMaximum }: Schema): number {
  const low = Number(minimum ?? exclusiveMinimum ?? -Infinity);
  const high = Number(maximum ?? exclusiveMaximum ?? Infinity);
  const fits = (n: number): boolean =>
    Number.isFinite(n) && n >= low && n <= high && n !== exclusiveMinimum && n !== exclusiveMaximum;
  return [1, low, low + 1, high, high - 1].find(fits) ?? (low + high) / 2;
}

function first(list: unknown): unknown {
  return Array.isArray(list) ? list[0] : undefined;
}
