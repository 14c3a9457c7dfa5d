export interface Route {
  method: string;
  /** Such as "/orders/:id" or "/files/*". */
  path: string;
}

export const METHODS: readonly string[] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

/** Undefined unless `text` is like "POST /orders/:id". */
export function parseRoute(text: string): Route | undefined {
  const [, verb = "", path = ""] = /^\s*(\w+)\s+(\/\S*)\s*$/.exec(text) ?? [];
  const parts = path.split("/").slice(1, path.endsWith("/") ? -1 : undefined);
  const names = parts.filter((part) => part.startsWith(":"));
  const method = verb.toUpperCase();
  const valid = METHODS.includes(method) && new Set(names).size === names.length &&
    parts.slice(0, parts.at(-1) === "*" ? -1 : undefined)
      .every((part) => /^(:[a-z_]\w*|(?!\.+$)[\w.~-]+)$/i.test(part));
  return valid ? { method, path: `/${parts.join("/")}` } : undefined;
}

export function formatRoute({ method, path }: Route): string {
  return `${method} ${path}`;
}

/** A key that is equal for two routes that match the same requests. */
export function routeShape(route: Route): string {
  return formatRoute(route).replace(/:\w+/g, ":");
}
