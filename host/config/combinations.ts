import type { ParsedConfig } from "./schema.ts";

type Key = keyof ParsedConfig;

/** Pairs of keys that cannot go together, and why. Every other combination works. */
const REFUSED: [Key, Key, reason: string][] = [
  ["http", "envelope", "the gateway sends no envelope"],
  ["idempotency", "envelope", "each envelope has its own id, so no duplicate has the same body"],
  ["schedule", "envelope", "a tick has no envelope"],
  ["schedule", "input", "a tick has no input"],
  ["schedule", "broadcast", "a tick runs once, however many hosts are up"],
];

export function refuseCombinations(config: ParsedConfig): void {
  const refuse = (what: string, reason: string): never => {
    throw new TypeError(`${what}: ${reason}`);
  };
  for (const [one, other, reason] of REFUSED) {
    if (config[one] && config[other]) {
      refuse(`config.${one} cannot go with config.${other}`, reason);
    }
  }
  const { envelope, http, retry, body = "json" } = config;
  if (retry && retry.for !== undefined && retry.attempts !== undefined) {
    refuse("config.retry.for cannot go with config.retry.attempts", "each says when to give up");
  }
  if (http && !config.reply) {
    refuse("config.http cannot go with reply: false", "the gateway waits for a reply");
  }
  if (envelope && body !== "json") {
    refuse(`config.envelope cannot go with body: "${body}"`, "an envelope is JSON");
  }
  if (http?.route.method === "GET" && body !== "json") {
    refuse(
      `config.http cannot be a GET with body: "${body}"`,
      "its input is the query, as an object",
    );
  }
}
