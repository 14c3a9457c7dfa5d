// Lists of dead letters. The host remembers which letters each list had, on all of its pages, so
// that "Replay all" and "Purge all" touch those and no others.

import type { Session } from "../../../broker/connection/session.ts";
import { type Filter, listDead, type Source } from "../../../broker/dead/dead_queue.ts";
import { type Row, rowOf } from "../messages.ts";
import { searchFor } from "./search.ts";

const PAGE = 50;
const MAX_CODES = 20;

/** Beyond either of these, the oldest lists are forgotten. The latest is always kept. */
const MAX_LISTS = 200;
const MAX_CHARACTERS = 16 * 2 ** 20;

export interface Query {
  error?: string;
  text?: string;
  zone?: string;
  page: number;
}

export interface ListedRow extends Row {
  /**
   * Names the row in every reading of the list. Identical letters share an id, so theirs also says
   * which of how many it is: once one has gone, a tick cannot pass to its twin.
   */
  key: string;
}

export interface Listing {
  letters: ListedRow[];
  /** The page that `letters` is, which is the last one if the list has become too short. */
  page: number;
  /** When the list was read. It is unique on this host, so an action uses it as the list's id. */
  at: number;
  total: number;
  matching: number;
  /** The error codes of the letters that match the text, whichever code was chosen. */
  codes: [code: string, count: number][];
}

interface SavedListing {
  queue: string;
  query: Query;
  /** As JSON, which takes a third of the memory of a list of strings. */
  ids: string;
}

export class Listings {
  readonly #lists = new Map<number, SavedListing>();
  #latest = 0;

  /** One page of the letters that match, oldest first. */
  async read(session: Session, source: Source, query: Query): Promise<Listing> {
    const matchesText = searchFor(query.text, query.zone);
    const end = (query.page + 1) * PAGE;
    const codes = new Map<string, number>();
    const ids: string[] = [];
    const copies = new Map<string, number>();
    let rows: ListedRow[] = [];
    let total = 0;
    for await (const letter of listDead(session, source, {})) {
      total++;
      if (!matchesText(letter)) continue;
      const code = letter.error?.toLowerCase();
      if (code && (codes.has(code) || codes.size < MAX_CODES)) {
        codes.set(code, (codes.get(code) ?? 0) + 1);
      }
      if (query.error !== undefined && code !== query.error.toLowerCase()) continue;
      ids.push(letter.id);
      const copy = (copies.get(letter.id) ?? 0) + 1;
      copies.set(letter.id, copy);
      rows.push({ ...rowOf(letter), key: `${letter.id} ${copy}` });
      if (rows.length > 2 * end) rows = oldestOf(rows, end);
    }
    const page = Math.max(0, Math.min(query.page, Math.ceil(ids.length / PAGE) - 1));
    return {
      letters: oldestOf(rows, end).slice(page * PAGE, (page + 1) * PAGE)
        .map((row) => ({ ...row, key: `${row.key} of ${copies.get(row.id)}` })),
      page,
      at: this.#remember({ queue: source.queue, query, ids: JSON.stringify(ids) }),
      total,
      matching: ids.length,
      codes: [...codes].sort(([, a], [, b]) => b - a),
    };
  }

  /** Chooses the letters of the list that was read `at` that time, if it is still known. */
  filterOf(queue: string, at: number): Filter | undefined {
    const list = this.#lists.get(at);
    if (list?.queue !== queue) return undefined;
    // The query is applied again, since someone may have given one id to different letters.
    const { error, text, zone } = list.query;
    return { ids: JSON.parse(list.ids), error, test: searchFor(text, zone) };
  }

  #remember(list: SavedListing): number {
    let characters = list.ids.length;
    for (const [index, [at, { ids }]] of [...this.#lists].reverse().entries()) {
      characters += ids.length;
      if (index + 1 >= MAX_LISTS || characters > MAX_CHARACTERS) this.#lists.delete(at);
    }
    this.#latest = Math.max(Date.now(), this.#latest + 1);
    this.#lists.set(this.#latest, list);
    return this.#latest;
  }
}

/** Letters that do not say when they failed come first, in the queue's order. */
function oldestOf(rows: ListedRow[], count: number): ListedRow[] {
  const timeOf = ({ failedAt = "" }: Row): number => Date.parse(failedAt) || 0;
  return rows.sort((a, b) => timeOf(a) - timeOf(b)).slice(0, count);
}
