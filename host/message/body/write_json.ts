import { Refusal } from "../../api/errors.ts";
import { quoteLabel } from "./labels.ts";
import { MAX_DEPTH, MAX_DIGITS, tooLarge } from "./limits.ts";
import { lossOf } from "./loss.ts";

const SHOWN_STEPS = 16;

/** Writes any value as JSON, or names the path of the part that JSON cannot carry. */
export function writeJson(root: unknown, maxBody: number): string {
  const path: (string | number)[] = [];
  const ancestors: object[] = [];
  let room = maxBody;

  function refuse(problem: string): Refusal {
    return new Refusal("bad_output", `${formatPath(path)} ${problem}`);
  }

  // Counted while writing, since shared references can spell far more text than fits in memory.
  function spend(text: string): string {
    if ((room -= text.length) < 0) throw tooLarge("The result", maxBody);
    return text;
  }

  function write(value: unknown): string {
    if (typeof value === "bigint") {
      const digits = String(value);
      if (digits.length - (value < 0n ? 1 : 0) <= MAX_DIGITS) return spend(digits);
      throw refuse(`has over ${MAX_DIGITS} digits. Send it as a string.`);
    }
    const loss = lossOf(value);
    if (loss) throw refuse(loss);
    if (typeof value !== "object" || value === null) return spend(JSON.stringify(value));

    if (ancestors.includes(value)) throw refuse("refers back to its own parent. Break the cycle.");
    if (ancestors.push(value) > MAX_DEPTH) throw refuse(`is nested over ${MAX_DEPTH} levels deep.`);
    const text = Array.isArray(value) ? writeArray(value) : writeObject(value);
    ancestors.pop();
    return text;
  }

  function writeArray(array: unknown[]): string {
    let text = spend("[");
    for (let index = 0; index < array.length; index++) {
      path.push(index);
      text += (index > 0 ? spend(",") : "") + write(applyToJson(array[index], index));
      path.pop();
    }
    return text + spend("]");
  }

  function writeObject(object: object): string {
    let text = spend("{");
    let separator = "";
    for (const key of Object.keys(object)) {
      path.push(key);
      const member = applyToJson((object as Record<string, unknown>)[key], key);
      if (member !== undefined) {
        text += spend(`${separator}${JSON.stringify(key)}:`) + write(member);
        separator = ",";
      }
      path.pop();
    }
    return text + spend("}");
  }

  try {
    return write(applyToJson(root, ""));
  } catch (cause) {
    if (cause instanceof Refusal) throw cause;
    // What user code throws can hold secrets, and a refusal's text goes to the caller.
    throw Object.assign(refuse("could not be read: its getter or toJSON threw."), { cause });
  }
}

/** A Buffer's `toJSON` spells its bytes as an object, and an invalid Date's gives `null`. */
function applyToJson(value: unknown, key: string | number): unknown {
  if (typeof value !== "object" || value === null) return value;
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON !== "function" || ArrayBuffer.isView(value)) return value;
  if (value instanceof Date && Number.isNaN(value.getTime())) return value;
  const replacement: unknown = toJSON.call(value, String(key));
  return replacement instanceof Date ? replacement.toJSON() ?? replacement : replacement;
}

function formatPath(path: (string | number)[]): string {
  const steps = path.slice(0, SHOWN_STEPS).map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[A-Za-z_$][\w$]{0,59}$/.test(step) ? `.${step}` : `[${quoteLabel(step)}]`;
  });
  return `result${steps.join("")}${path.length > SHOWN_STEPS ? "..." : ""}`;
}
