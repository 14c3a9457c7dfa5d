// A log record's fields can hold anything, and leave the worker as JSON of a bounded size.

const MAX_DEPTH = 8;
const MAX_ITEMS = 100;
/** A limit on a value's arrays and objects in all, since one object may appear in many places. */
const MAX_CONTAINERS = 1000;

/** A class may define these to keep a secret out of logs. */
const CUSTOM_INSPECT = ["Deno.customInspect", "nodejs.util.inspect.custom"].map(Symbol.for);

/** `value` as JSON data. What JSON has no form for, such as an Error or a Map, becomes text. */
export function toLogValue(value: unknown): unknown {
  let containers = 0;
  const convert = (given: unknown, parents: unknown[]): unknown => {
    const value = hasJsonForm(given) ? given.toJSON() : given;
    if (typeof value === "bigint") return String(value);
    if (isScalar(value)) return value;
    if (!Array.isArray(value) && !isData(value)) return inspect(value);
    if (parents.includes(given)) return "[Circular]";
    if (parents.length > MAX_DEPTH || ++containers > MAX_CONTAINERS) return "[…]";

    const member = (key: string | number): unknown => {
      try {
        return convert(Reflect.get(value, key), [...parents, given]);
      } catch {
        return "[Unreadable]";
      }
    };
    if (!Array.isArray(value)) {
      return Object.fromEntries(Object.keys(value).map((key) => [key, member(key)]));
    }
    const items = Array.from({ length: Math.min(value.length, MAX_ITEMS) }, (_, at) => member(at));
    return value.length > MAX_ITEMS ? [...items, `[${value.length - MAX_ITEMS} more]`] : items;
  };
  return convert(value, []);
}

export function inspect(value: unknown): string {
  return typeof value === "string" ? value : Deno.inspect(value, { breakLength: Infinity });
}

function isScalar(value: unknown): boolean {
  return value === null || Number.isFinite(value) ||
    ["string", "boolean", "undefined"].includes(typeof value);
}

/** An Error's `toJSON` is not used: for an HTTP client's error, it lists the request's headers. */
function hasJsonForm(value: unknown): value is { toJSON(): unknown } {
  return typeof Object(value).toJSON === "function" && !(value instanceof Error) &&
    !ArrayBuffer.isView(value);
}

function isData(value: unknown): value is object {
  return Object.prototype.toString.call(value) === "[object Object]" &&
    !(value instanceof Error) && !CUSTOM_INSPECT.some((key) => key in Object(value));
}
