// @ts-check
// What the browser keeps for this tab: the token, and what has been typed into forms.

import { useState } from "./ui.js";

export const savedToken = () => sessionStorage.getItem("token") ?? "";

/** @param {string} token */
export function saveToken(token) {
  // `fetch` throws on a header with other characters, which would look like a host that is down.
  sessionStorage.setItem("token", token.trim().replace(/[^!-~]/g, "?"));
}

/** Forgets the token and the drafts. The reload drops the data that is on the page. */
export function signOut() {
  sessionStorage.clear();
  location.reload();
}

/**
 * Like `useState`, but the value is still there when the user comes back to the page.
 * @template Value @param {string} key @param {Value} initial
 * @returns {[Value, (value: Value) => void]}
 */
export function useDraft(key, initial) {
  const [value, setValue] = useState(() =>
    JSON.parse(sessionStorage.getItem(`draft ${key}`) ?? "null") ?? initial
  );
  return [value, (next) => {
    setValue(next);
    try {
      sessionStorage.setItem(`draft ${key}`, JSON.stringify(next));
    } catch {
      // A draft that is too large to store still works while its page is open.
    }
  }];
}
