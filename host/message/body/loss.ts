const PLAIN_DATA = "Send plain data, or give it a toJSON method.";

/** Why JSON cannot carry this value itself, and the fix. Its members are not looked at. */
export function lossOf(value: unknown): string | undefined {
  switch (typeof value) {
    case "number":
      return Number.isFinite(value) ? undefined : cannot(String(value), "Use null or a string.");
    case "undefined":
      return cannot("undefined", "Use null.");
    case "function":
    case "symbol":
      return cannot(`a ${typeof value}`, "Leave it out.");
    case "object":
      return value === null || Array.isArray(value) ? undefined : lossOfObject(value);
  }
}

function lossOfObject(value: object): string | undefined {
  // Built-in and web classes keep their state out of sight, and all of them have a tag.
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  const { then, next } = value as { then?: unknown; next?: unknown };
  if (ArrayBuffer.isView(value) || tag.endsWith("ArrayBuffer")) {
    return cannot(
      `binary data (${tag})`,
      "Use base64 or an array, or send a Uint8Array as the whole value.",
    );
  }
  if (tag === "Map") return cannot("a Map", "Use Object.fromEntries(map).");
  if (tag === "Set") return cannot("a Set", "Use [...set].");
  if (tag === "Date") return cannot("an invalid Date", "Use null.");
  if (value instanceof Error) return cannot("an Error", "Throw it, or send its message.");
  if (typeof then === "function") return cannot("a Promise", "Await it.");

  const prototype: object | null = Object.getPrototypeOf(value);
  const plain = prototype === null || prototype === Object.prototype;
  const iterator = Symbol.iterator in value && (plain || typeof next === "function");
  if (iterator || Symbol.asyncIterator in value) {
    return cannot("a stream or iterator", "Collect its items first.");
  }
  if (plain) return undefined;
  if (tag !== "Object") return cannot(`an instance of ${tag}`, PLAIN_DATA);
  if (Object.keys(value).length === 0 && hasBehaviour(prototype)) {
    return cannot("an instance with no public fields", PLAIN_DATA);
  }
}

/** Methods or getters with no fields to work on point to private state, which would become `{}`. */
function hasBehaviour(prototype: object): boolean {
  const parent: object | null = Object.getPrototypeOf(prototype);
  if (parent === null) return false;
  return Reflect.ownKeys(prototype).some((key) => key !== "constructor") || hasBehaviour(parent);
}

function cannot(what: string, fix: string): string {
  return `is ${what}, which JSON cannot carry. ${fix}`;
}
