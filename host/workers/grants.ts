// The line of deno.json that would give a function what it was denied.

import type { Kind, Sandbox } from "./permissions.ts";

/** `entries` are the names or paths to add. Without any, the grant is for all of that kind. */
export function grantFor(name: string, sandbox: Sandbox, kind: Kind, entries?: string[]): string {
  // A function's own key replaces that of a pattern, so the line repeats what it has already.
  const { allow, ...limits } = sandbox.stated[kind] ?? {};
  const wider = !entries || allow === true ||
    [...new Set([...Array.isArray(allow) ? allow : [], ...entries])];
  const limited = Object.keys(limits).length > 0;
  const value = JSON.stringify(limited ? { allow: wider, ...limits } : wider);
  const first = limited
    ? `take it out of "${Object.keys(limits).join('" or "')}" if it is there, and `
    : "";
  return `To grant it, ${first}add this to deno.json: ` +
    `"warren": { "permissions": { ${JSON.stringify(name)}: { "${kind}": ${value} } } }`;
}
