// Keeps other sites in the user's browser away from the admin port.

import { isIP } from "node:net";

export const SAFETY_HEADERS: Record<string, string> = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser then refuses any text that is assigned as markup.
    "require-trusted-types-for 'script'",
  ].join("; "),
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

/** Whether a page of another origin made this request. Following a link to here is allowed. */
export function isCrossSite({ headers, method, url }: Request): boolean {
  if (method === "GET" && headers.get("sec-fetch-dest") === "document") return false;
  const site = headers.get("sec-fetch-site");
  if (site) return site !== "same-origin" && site !== "none";
  const origin = headers.get("origin");
  return origin !== null && URL.parse(origin)?.host !== URL.parse(url)?.host;
}

/**
 * A site can point its own name at this machine, and so become the same origin. It has no token,
 * but could read what needs none. Such a name is in public DNS, so it has a dot and is no address.
 */
export function mayBeRebound({ headers, url }: Request, listensOn: string): boolean {
  const name = URL.parse(url)?.hostname;
  if (name === undefined) return true;
  if (!name.includes(".") || isIP(name) || name.endsWith(".localhost") || name === listensOn) {
    return false;
  }
  // On a network, probes and Prometheus use any name. Unlike a page, they ask for no language.
  return /^(127\.|::1$|localhost$)/.test(listensOn) || headers.has("accept-language");
}
