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
 * DNS rebinding: a site points its own host name at this machine, and so becomes the same origin.
 * It could then read the paths that need no token. Its name has a dot, and is not an IP address.
 */
export function mayBeRebound({ headers, url }: Request, listensOn: string): boolean {
  const name = URL.parse(url)?.hostname;
  if (name === undefined) return true;
  if (!name.includes(".") || isIP(name) || name.endsWith(".localhost") || name === listensOn) {
    return false;
  }
  // Off loopback, probes and Prometheus may use any name. Unlike browsers, they send no language.
  return /^(127\.|::1$|localhost$)/.test(listensOn) || headers.has("accept-language");
}
