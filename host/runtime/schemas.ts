import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Config } from "../api/config.ts";
import { type Issue, MAX_ISSUES, Refusal } from "../api/errors.ts";
import type { ReplyOptions } from "../api/reply.ts";
import type { JsonSchemas } from "../ipc/load.ts";
import { truncate } from "../message/bytes.ts";
import { andThen, type MaybePromise } from "./maybe_promise.ts";

const MAX_TEXT = 200;

/** JSON arrives as bytes if it has another content type, as from `curl -d`. */
const BYTES_HINT = "It was read as bytes; if it is JSON, label it application/json. ";

/** A type that JSON Schema lacks, such as Date, becomes `any`. One option is Zod's, one Valibot's. */
const CONVERSION = {
  target: "draft-07",
  libraryOptions: { unrepresentable: "any", errorMode: "ignore" },
};

/** `output` describes a success. A redirect or a "not found" has another body, or none. */
export function outputSchema(
  { output }: Config,
  { status = 200 }: ReplyOptions,
): StandardSchemaV1 | undefined {
  return status < 300 ? output : undefined;
}

/** The value that `schema` makes of `value`, with its defaults and transforms applied. */
export function validate(
  schema: StandardSchemaV1 | undefined,
  value: unknown,
  root: "input" | "result",
): MaybePromise<unknown> {
  if (!schema) return value;
  return andThen(schema["~standard"].validate(value), (result) => {
    if (!result.issues) return result.value;
    const issues = result.issues.slice(0, MAX_ISSUES).map(toIssue);
    const lines = issues.map(({ path, message }) =>
      `${root}${path.map(step).join("")}: ${message}`
    );
    const more = result.issues.length - issues.length;
    const list = [...lines, ...more > 0 ? [`and ${more} more`] : []].join("; ");
    const code = root === "input" ? "bad_input" : "bad_output";
    const hint = root === "input" && value instanceof Uint8Array ? BYTES_HINT : "";
    const refusal = new Refusal(code, `The ${root} does not fit its schema. ${hint}${list}`);
    throw Object.assign(refusal, { issues });
  });
}

/** Each schema in JSON Schema, if its library can convert it. */
export function jsonSchemasOf({ input, output }: Config = {}): JsonSchemas {
  const convert = (schema: StandardSchemaV1 | undefined, side: keyof JsonSchemas): unknown => {
    try {
      const { jsonSchema } = (schema as unknown as StandardJSONSchemaV1)["~standard"];
      return JSON.parse(JSON.stringify(jsonSchema[side](CONVERSION)));
    } catch {
      return undefined;
    }
  };
  return { input: convert(input, "input"), output: convert(output, "output") } as JsonSchemas;
}

function toIssue({ path = [], message }: StandardSchemaV1.Issue): Issue {
  const keys = [...path].slice(0, 32).map((part) => typeof part === "object" ? part.key : part);
  return {
    path: keys.map((key) => typeof key === "number" ? key : truncate(String(key), MAX_TEXT)),
    message: truncate(String(message), MAX_TEXT),
  };
}

function step(key: string | number): string {
  return /^[a-z_$][\w$]*$/i.test(`${key}`) ? `.${key}` : `[${JSON.stringify(key)}]`;
}
