import { isRecord } from "../message/table.ts";
import type { LogRecord } from "./record.ts";

export type Mask = (text: string) => string;

export function maskRecord({ level, message, fields }: LogRecord, mask: Mask): LogRecord {
  return { level, message: mask(message), fields: maskStrings(fields, mask) };
}

/** Applies `mask` to every key, string and number in JSON data. A credential can be any of them. */
export function maskStrings<Data>(data: Data, mask: Mask): Data {
  const visit = (value: unknown): unknown => {
    if (typeof value === "string") return mask(value);
    if (typeof value === "number") return mask(`${value}`) === `${value}` ? value : "***";
    if (Array.isArray(value)) return value.map(visit);
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [mask(key), visit(item)]));
  };
  return visit(data) as Data;
}

/** Hides the password of any URL in `text`. Database drivers like to quote theirs in errors. */
export function redact(text: string): string {
  return text.replace(/(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,512}@/g, "$1***@");
}
