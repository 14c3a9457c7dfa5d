// @ts-check
// Talks to the host. The token goes in a header, which no other site can make a browser send.

import { useEffect, useState } from "./ui.js";

const PATIENCE = 10_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if the host did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Keeps the token for this tab, and has every view read again.
 * @param {string} token
 */
export function signIn(token) {
  sessionStorage.setItem("token", token.trim().replace(/[^!-~]/g, "?"));
  refresh();
}

export const hasToken = () => !!sessionStorage.getItem("token");

export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/** @param {string} path @param {Record<string, string>} query */
export const at = (path, query) => `${path}?${new URLSearchParams(query)}`;

/**
 * Posts `body` if there is one.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
export async function ask(path, body, signal) {
  const response = await fetch(`api/${path}`, {
    ...{ method: body ? "POST" : "GET", body: JSON.stringify(body), signal },
    headers: { authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` },
  }).catch(() => undefined);
  const answer = await response?.json().catch(() => undefined);
  if (!response || !answer) throw new ApiError("The host does not answer", 0);
  if (!response.ok) throw new ApiError(answer.error?.message, response.status);
  return answer;
}

/** @template Data @typedef {{ data?: Data, error?: ApiError }} Reading */

/**
 * Reads `path` now, at each `refresh`, and every `interval` ms while the tab is visible. The last
 * data stays when a read fails.
 * @template Data @param {string} path @param {number} [interval] @returns {Reading<Data>}
 */
export function useData(path, interval) {
  const [reading, setReading] = useState(/** @type {Reading<Data>} */ ({}));
  useEffect(() => {
    let latest = {};
    let timer = 0;
    const stop = () => {
      latest = {};
      globalThis.clearTimeout(timer);
    };
    const read = async () => {
      stop();
      const mine = latest;
      const next = await ask(path, undefined, interval ? AbortSignal.timeout(PATIENCE) : undefined)
        .then((data) => ({ data, error: undefined }), (error) => ({ error }));
      if (mine !== latest) return;
      setReading((before) => ({ ...before, ...next }));
      if (interval && !document.hidden) timer = Number(setTimeout(read, interval));
    };
    const over = new AbortController();
    addEventListener("refresh", read, over);
    if (interval) document.addEventListener("visibilitychange", read, over);
    read();
    return () => (stop(), over.abort());
  }, [path, interval]);
  return reading;
}

/** Runs one action at a time, and keeps what it has to say. */
export function useAction() {
  const [state, setState] = useState(
    /** @type {{ busy?: boolean, done?: string, error?: string }} */ ({}),
  );
  /** @param {() => Promise<string | void>} action */
  const run = async (action) => {
    if (state.busy) return;
    setState({ busy: true });
    setState(await action().then((done) => ({ done: done ?? "" }), (e) => ({ error: e.message })));
    refresh();
  };
  return { ...state, run };
}
