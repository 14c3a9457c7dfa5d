// @ts-check
// Talks to the host. The token goes in a header, which no other site can make a browser send.

import { savedToken } from "./session.js";
import { useEffect, useState } from "./ui.js";

/** For a read that is repeated, in milliseconds. */
const TIMEOUT = 10_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if the host did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Has every view read its data again. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/** @param {string} path @param {Record<string, string>} query */
export const withQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

/**
 * Posts `body` if there is one.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
export async function callApi(path, body, signal) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    signal,
    headers: { authorization: `Bearer ${savedToken()}` },
  }).catch(() => undefined);
  const answer = await response?.json().catch(() => undefined);
  if (!response || !answer) throw new ApiError("The host does not answer", 0);
  if (!response.ok) throw new ApiError(answer.error?.message, response.status);
  return answer;
}

/** @template Data @typedef {{ data?: Data, error?: ApiError }} Loaded */

/**
 * Reads `path` now, at each `refresh`, and every `interval` ms while the tab is visible. The last
 * data stays when a read fails.
 * @template Data @param {string} path @param {number} [interval] @returns {Loaded<Data>}
 */
export function useData(path, interval) {
  const [loaded, setLoaded] = useState(/** @type {Loaded<Data>} */ ({}));
  useEffect(() => {
    let latest = new AbortController();
    let timer = 0;
    const stop = () => {
      latest.abort();
      globalThis.clearTimeout(timer);
    };
    const read = async () => {
      stop();
      const { signal } = latest = new AbortController();
      const limits = interval ? [signal, AbortSignal.timeout(TIMEOUT)] : [signal];
      const next = await callApi(path, undefined, AbortSignal.any(limits))
        .then((data) => ({ data, error: undefined }), (error) => ({ error }));
      if (signal.aborted) return;
      setLoaded((before) => ({ ...before, ...next }));
      if (interval && !document.hidden) timer = Number(setTimeout(read, interval));
    };
    const unmounted = new AbortController();
    addEventListener("refresh", read, unmounted);
    if (interval) document.addEventListener("visibilitychange", read, unmounted);
    read();
    return () => (stop(), unmounted.abort());
  }, [path, interval]);
  return loaded;
}

/** @typedef {{ text: string, failed: boolean }} Result */
/** @typedef {{ running: number, results: Result[] }} Actions */

/**
 * Runs actions, which may overlap, and gathers their results. An action that starts while none is
 * running clears the earlier results.
 */
export function useAction() {
  const [state, setState] = useState(/** @type {Actions} */ ({ running: 0, results: [] }));
  /** @param {() => Promise<string | void>} action @returns {Promise<Result>} */
  const run = async (action) => {
    setState(({ running, results }) => ({ running: running + 1, results: running ? results : [] }));
    const result = await action().then(
      (text) => ({ text: text ?? "", failed: false }),
      (error) => ({ text: error.message, failed: true }),
    );
    setState(({ running, results }) => ({ running: running - 1, results: [...results, result] }));
    refresh();
    return result;
  };
  return { ...state, run };
}
