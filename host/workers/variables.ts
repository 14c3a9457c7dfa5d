// The variables of a `.env` file, whose values may refer to other variables.

export type Variables = Record<string, string>;

/** One `NAME=value`. */
export interface Assignment {
  name: string;
  /** The value's pieces: text, and the variable that each `${NAME}` refers to. */
  parts: (string | { variable: string })[];
}

export interface Expansion {
  values: Variables;
  /** Each variable that has no value, with the ones that it refers to and that were not known. */
  missing: Map<string, string[]>;
}

/** The host's own settings, which no function may see. */
export function isReserved(name: string): boolean {
  return /^(AMQP_URL$|WARREN_)/i.test(name);
}

/** As in Deno, a reference takes its value from `environment`, or else from an earlier line. */
export function expand(assignments: readonly Assignment[], environment: Variables): Expansion {
  const outer = new Map(Object.entries(environment));
  const values = new Map<string, string>();
  const missing = new Map<string, string[]>();
  for (const { name, parts } of assignments) {
    const unknown: string[] = [];
    const pieces = parts.map((part) => {
      if (typeof part === "string") return part;
      const value = outer.get(part.variable) ?? values.get(part.variable);
      if (value === undefined) unknown.push(...missing.get(part.variable) ?? [part.variable]);
      return value;
    });
    values.delete(name);
    missing.delete(name);
    if (unknown.length > 0) missing.set(name, [...new Set(unknown)]);
    else values.set(name, pieces.join(""));
  }
  return { values: Object.fromEntries(values), missing };
}
