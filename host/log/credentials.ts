// Masks the credentials of HTTP requests. A worker holds a set for each call, for as long as any of
// that call's code can run. The host holds one for each worker's recent calls, for the output that
// the worker cannot trace to a call or never sees, such as a child process's.

import { httpOf, looksLikeCredential } from "../message/http.ts";
import type { Content } from "../message/message.ts";

/** A shorter value would mask ordinary words. */
const MIN_LENGTH = 6;

export class Credentials {
  /** Each value, the oldest first, and its form inside a JSON string. */
  readonly #values = new Map<string, string>();
  #characters = 0;
  #longestFirst?: string[];

  /** Takes the credentials of a task's message, or of each message of its batch. */
  add(task: { message: Content; items?: { message: Content }[] }): this {
    for (const value of (task.items ?? [task]).flatMap(({ message }) => credentialsIn(message))) {
      if (!this.#values.delete(value)) {
        this.#characters += value.length;
        this.#longestFirst = undefined;
      }
      this.#values.set(value, JSON.stringify(value).slice(1, -1));
    }
    return this;
  }

  /** Forgets the oldest values until no more than these are left. */
  keepNewest(count: number, characters: number): void {
    for (const oldest of this.#values.keys()) {
      if (this.#values.size <= count && this.#characters <= characters) return;
      this.#values.delete(oldest);
      this.#characters -= oldest.length;
      this.#longestFirst = undefined;
    }
  }

  mask(text: string): string {
    const forms = this.#longestFirst ??= [
      ...new Set([...this.#values.keys(), ...this.#values.values()]),
    ].sort((a, b) => b.length - a.length);
    const masked = forms.reduce((rest, form) => rest.replaceAll(form, "***"), text);
    // A long text may have been truncated in the middle of a credential.
    const tail = masked.endsWith("…") && masked.slice(0, -1).split(/[\s"'=:;,]/).at(-1);
    const cut = tail && forms.some((form) => form.startsWith(tail));
    return cut ? `${masked.slice(0, -tail.length - 1)}***` : masked;
  }
}

function credentialsIn(message: Content): string[] {
  return Object.entries(httpOf(message)?.headers ?? {})
    .filter(([name]) => looksLikeCredential(name))
    .flatMap(([, value]) => formsOf(String(value)))
    .filter(({ length }) => length >= MIN_LENGTH);
}

/** A function may take a value apart: the token after "Bearer", one cookie, or a Basic password. */
function formsOf(value: string): string[] {
  const parts = value.match(/(?<=^\w+ |="?)[^\s;,"]+/g) ?? [];
  const login = /^basic /i.test(value) ? orEmpty(() => atob(parts[0] ?? "")) : "";
  const logins = [login, orEmpty(() => decodeURIComponent(escape(login)))];
  return [
    ...[value, ...parts].flatMap((form) => [form, orEmpty(() => decodeURIComponent(form))]),
    ...logins.flatMap((pair) => [pair, pair.slice(pair.indexOf(":") + 1), pair.replace(/:$/, "")]),
  ];
}

function orEmpty(decode: () => string): string {
  try {
    return decode();
  } catch {
    return "";
  }
}
