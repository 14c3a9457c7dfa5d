import { redact } from "../../log/mask.ts";

/** Text as the page may show it: without passwords, and of a bounded length. */
export function excerpt(text: string, maxLength: number = 2000): string {
  const safe = redact(text);
  return safe.length > maxLength ? `${safe.slice(0, maxLength)}…` : safe;
}

export interface ErrorView {
  message: string;
  stack?: string;
}

export function errorViewOf({ message, stack }: ErrorView): ErrorView {
  return { message: excerpt(message), stack: stack && excerpt(stack, 4000) };
}
