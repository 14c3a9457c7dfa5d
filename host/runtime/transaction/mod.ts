// A function with `config.transaction`: its writes, its result and its publications commit together.

import { hash } from "node:crypto";
import { Refusal } from "../../api/errors.ts";
import type { Pool } from "../../api/transaction.ts";
import { parseDuration } from "../../api/units.ts";
import type { FunctionModule } from "../../config/exports.ts";
import { INBOX_TTL } from "../../config/settings.ts";
import type { Limits } from "../../ipc/load.ts";
import type { ResultOf } from "../../ipc/methods.ts";
import type { Task } from "../../ipc/task.ts";
import { httpOf } from "../../message/http.ts";
import { conflictReply, OTHER_BODY, senderOf, withoutBoundary } from "../../message/repeat.ts";
import type { Result } from "../../message/result.ts";
import type { CallContext } from "../context.ts";
import { inputOf, isKnownById, runWith } from "../invoke.ts";
import { keyOfMessage } from "../keys.ts";
import type { Client } from "./client.ts";
import { queuedFor } from "./connect.ts";
import { type Committed, lookUp, runOnce } from "./inbox.ts";
import * as sql from "./inbox_sql.ts";

type Arguments = [module: FunctionModule, task: Task, context: CallContext, limits: Limits];

export async function transact(
  ...[module, task, context, limits]: Arguments
): Promise<ResultOf<"transact">> {
  const input = await inputOf(module, task, context, limits);
  const key = await inboxKeyOf(module, task, context, () => input);
  const { reply, publications } = resultFor(
    await runOnce(poolOf(module), key, context, (tx) => {
      context.extras = { tx };
      return runWith(input, module, task, context, limits);
    }),
  );
  return { reply, publications, queued: queuedFor(context.name) };
}

/** What an earlier attempt has committed, if any has. The function does not run. */
export async function recover(...args: Arguments): Promise<ResultOf<"recover">> {
  const [module, task, context] = args;
  const key = await inboxKeyOf(module, task, context, () => inputOf(...args));
  const found = await lookUp(poolOf(module), key, context);
  return { committed: found?.sameBody ? resultFor(found) : undefined };
}

/** Keeps a message's row for good, so that its dead letter can be replayed at any time. */
export async function pin(...args: Arguments): Promise<ResultOf<"pin">> {
  const [module, task, context] = args;
  const key = await inboxKeyOf(module, task, context, () => inputOf(...args));
  await (poolOf(module) as Pool & Client).query(sql.pin(key));
  return {};
}

function poolOf({ config }: FunctionModule): Pool {
  return config!.transaction as Pool;
}

async function inboxKeyOf(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  input: () => unknown,
): Promise<sql.InboxKey> {
  const { config = {} } = module;
  const { key: keyOf, ttl } = Object(config.idempotency);
  const id = await keyOfMessage("transaction", "idempotency.key", keyOf, input, task, context);
  const { queue } = config;
  const scope = (typeof queue === "string" ? queue : queue?.name) ?? context.name;
  const http = httpOf(task.message);
  const anyBody = !keyOf && await isKnownById(module, task);
  const body = hash("sha256", anyBody ? "" : withoutBoundary(task.message));
  return {
    key: hash("sha256", JSON.stringify([scope, id])).slice(0, 40),
    // An HTTP request's path and query are part of its input.
    digest:
      (http ? hash("sha256", JSON.stringify([body, http.method, http.path, http.query])) : body)
        .slice(0, 32),
    sender: senderOf(http, id),
    ttl: parseDuration(ttl) ?? INBOX_TTL,
  };
}

function resultFor({ result, sameBody, sameSender }: Committed): Result {
  if (!sameBody) throw new Refusal("bad_input", OTHER_BODY);
  // A replayed dead letter has lost its credentials, and its publications are still owed.
  return sameSender ? result : { ...result, reply: conflictReply() };
}
