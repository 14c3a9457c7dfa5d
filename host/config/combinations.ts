import { reportingOf } from "../message/envelopes/mod.ts";
import { httpSettingsOf } from "./http_schema.ts";
import type { ParsedConfig } from "./schema.ts";

type Key = keyof ParsedConfig;

/** Pairs of keys that cannot go together, and why. Every other combination works. */
const REFUSED: [Key, Key, reason: string][] = [
  ["http", "envelope", "the gateway sends no envelope"],
  ["schedule", "envelope", "a tick has no envelope"],
  ["schedule", "input", "a tick has no input"],
  ["schedule", "broadcast", "a tick runs once, however many hosts are up"],
  ["transaction", "batch", "each message commits or rolls back by itself"],
  ["transaction", "broadcast", "the first host's commit would stand for every host's copy"],
  ["transaction", "workflow", "a run outlasts any transaction. Give it to a step instead"],
  ["workflow", "batch", "each run goes at its own pace"],
  ["workflow", "broadcast", "any host must be able to wake a run"],
  ["workflow", "idempotency", "a run's id already makes a second start do nothing"],
  ["workflow", "orderBy", "a run that waits holds no message, and so no place in an order"],
  ["workflow", "breaker", "its failures are its steps', which have their own retry"],
  ["workflow", "rateLimit", "a run's wakes are messages too. Limit a function that it invokes"],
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
  if (envelope && config.idempotency && !reportingOf(config)) {
    refuse(
      "config.idempotency cannot go with config.envelope",
      "each envelope has its own id, so no duplicate has the same body",
    );
  }
  if (config.taskRoutes && !reportingOf(config)) {
    refuse('config.taskRoutes needs envelope: "celery"', "only a task names others to follow it");
  }
  const glob = Object.keys(config.taskRoutes ?? {}).find((key) => key.slice(0, -1).includes("*"));
  if (glob) {
    refuse(
      `config.taskRoutes cannot have the key ${JSON.stringify(glob)}`,
      "only its end may be *",
    );
  }
  if (envelope && body !== "json") {
    refuse(`config.envelope cannot go with body: "${body}"`, "an envelope is JSON");
  }
  const hasGet = http && httpSettingsOf(http).routes.some(({ method }) => method === "GET");
  if (hasGet && body !== "json" && body !== "form") {
    refuse(
      `config.http cannot be a GET with body: "${body}"`,
      "its input is the query, as an object",
    );
  }
}
