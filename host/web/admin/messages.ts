// Dead letters and replies, as the dashboard shows them: all text, and of a bounded size.

import { type DeadLetter, type Filter, listDead, type Source } from "../../broker/dead_queue.ts";
import type { Session } from "../../broker/session.ts";
import { decodeBody, stringifyJson } from "../../contract/body/mod.ts";
import { readable } from "../../contract/bytes.ts";
import type { Content } from "../../contract/message.ts";
import { showMessage } from "../../contract/show_message.ts";
import { excerpt } from "./journal.ts";

const PAGE = 50;
const MAX_SHOWN = 256 * 1024;
const MAX_CODES = 20;
/** Once its page is full, a listing goes on counting for this many milliseconds. */
const COUNTING = 1500;

export interface Shown {
  /** Where it was sent, its properties and its headers. */
  fields: [name: string, value: string][];
  body: string;
  /** Only "text" is the whole body, as it can be edited. */
  form: "text" | "start of text" | "base64" | "start of base64";
  size: number;
}

export type Row = Omit<DeadLetter, "message"> & { preview: string };

export interface Listing {
  letters: Row[];
  /** No letter that was seen failed after this, by any host's clock. */
  at: number;
  /** How many messages the queue had, and how many of them were looked at. */
  total: number;
  seen: number;
  /** Of those seen. */
  matching: number;
  codes: [code: string, count: number][];
}

export function shownOf(content: Content): Shown {
  const bare = { exchange: "", routingKey: "", redelivered: false, ...content };
  const message = showMessage({ ...bare, body: content.body.subarray(0, 0) });
  const { exchange, routingKey, properties, headers } = message;
  const fields = [
    ...Object.entries({ exchange, routingKey, ...properties }).filter(([, value]) => value !== ""),
    ...Object.entries(headers).map(([name, value]) => [`header ${name}`, value] as const),
  ].filter(([, value]) => value !== undefined).map((
    [name, value],
  ): [string, string] => [name, excerpt(typeof value === "string" ? value : stringifyJson(value))]);
  return { fields, size: content.body.length, ...bodyOf(content, MAX_SHOWN) };
}

function bodyOf({ body, properties }: Content, most: number): Pick<Shown, "body" | "form"> {
  const labels = {
    contentType: readable(properties.contentType),
    contentEncoding: readable(properties.contentEncoding),
  };
  try {
    const maxBody = Math.max(body.length, MAX_SHOWN);
    const text = decodeBody(body, labels, { body: "text", maxBody }) as string;
    return { body: text.slice(0, most), form: text.length > most ? "start of text" : "text" };
  } catch {
    const form = body.length > most ? "start of base64" : "base64";
    return { body: body.subarray(0, most).toBase64(), form };
  }
}

export function rowOf({ message, errorMessage, ...rest }: DeadLetter): Row {
  const { body, form } = bodyOf(message, 120);
  const preview = form.endsWith("text") ? body : `${message.body.length} bytes`;
  return { ...rest, errorMessage: errorMessage && excerpt(errorMessage), preview };
}

/** One page of the letters that match, oldest first. */
export async function listingOf(
  session: Session,
  source: Source,
  { error, text }: Filter,
  page: number,
): Promise<Listing> {
  const listing = { letters: [] as Row[], at: Date.now(), total: 0, seen: 0, matching: 0 };
  const codes = new Map<string, number>();
  const enough = performance.now() + COUNTING;
  const progress = (seen: number, total: number): unknown =>
    Object.assign(listing, { seen, total });
  // The error is matched here, so that the other codes are counted too.
  for await (const letter of listDead(session, source, { text }, progress)) {
    listing.at = Math.max(listing.at, Date.parse(letter.failedAt ?? "") || 0);
    const code = letter.error?.toLowerCase();
    if (code && (codes.has(code) || codes.size < MAX_CODES)) {
      codes.set(code, (codes.get(code) ?? 0) + 1);
    }
    if (error !== undefined && code !== error.toLowerCase()) continue;
    if (Math.floor(listing.matching++ / PAGE) === page) listing.letters.push(rowOf(letter));
    if (listing.matching > (page + 1) * PAGE && performance.now() > enough) break;
  }
  return { ...listing, codes: [...codes].sort(([, a], [, b]) => b - a) };
}
