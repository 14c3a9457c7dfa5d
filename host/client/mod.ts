/** Calls Warren's functions, or any RabbitMQ RPC server, from Deno or Node. */

import process from "node:process";
import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import type { InputOf, ResultOf, ValueOf } from "../api/inference.ts";
import type { CallOptions, PublishOptions, Target } from "../api/message.ts";
import { parseSize, requireDuration, SIZE_RULE } from "../api/units.ts";
import { Broker } from "../broker/connection/broker.ts";
import { Caller } from "../broker/rpc/caller.ts";
import type { Client, ClientOptions } from "./api.ts";
import { clientOf } from "./client.ts";

export { CallError };
export type {
  CallOptions,
  Client,
  ClientOptions,
  InputOf,
  PublishOptions,
  ResultOf,
  Target,
  ValueOf,
};

/**
 * Rejects if the broker cannot be reached now. After that, the client reconnects by itself.
 * `url` defaults to AMQP_URL, and then to amqp://localhost.
 */
export async function connect(url?: string, options: ClientOptions = {}): Promise<Client> {
  const defaultTimeout = requireDuration("timeout", options.timeout ?? "30s");
  const maxBody = parseSize(options.maxBody ?? "16MB");
  if (maxBody === undefined) throw new RangeError(`maxBody must be ${SIZE_RULE}`);
  const broker = new Broker(
    url ?? (process.env.AMQP_URL || "amqp://localhost"),
    options.name ?? "warren client",
  );
  await broker.open(false).catch((error) => {
    throw new CallError("unavailable", messageOf(error));
  });
  return clientOf(new Caller(broker), { defaultTimeout, maxBody }, () => broker.close());
}
