// Runs a function once for each idempotency key. The result is saved before anything is published,
// so a duplicate or a redelivery can send what is still unsent, and gets the same reply.

import { hash } from "node:crypto";
import type { HttpRequest, Text } from "../../api/message.ts";
import { newId } from "../../broker/dead/dead_letter.ts";
import type { Settings } from "../../config/settings.ts";
import { exact } from "../../message/bytes.ts";
import { httpOf } from "../../message/http.ts";
import type { Content } from "../../message/message.ts";
import { finalFailure, type Outcome } from "../../message/outcome.ts";
import { conflictReply, credentialsOf, OTHER_BODY, OTHER_SENDER } from "../../message/repeat.ts";
import { decodeResult } from "../../message/result.ts";
import type { Entry } from "../../store/store.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { claim } from "../idempotency/claims.ts";
import { digestOf } from "../idempotency/digest.ts";
import { openResult, sealResult, statusOnly } from "../idempotency/sealed_result.ts";
import { scopeOf } from "../scope.ts";
import { findKeys } from "./keys.ts";

export const deduplicate: Stage = (context, next) => {
  const { idempotency, transaction } = context.version.settings;
  // A transaction has its key in the user's own database.
  return idempotency && !transaction ? once(context, next) : next(context);
};

async function once(context: MessageContext, next: Next): Promise<Outcome> {
  const { host, settings } = context.version;
  const { computed, ttl } = settings.idempotency!;
  const instead = computed && !context.keys && await findKeys(context);
  if (instead) return instead;
  const key = computed
    ? context.keys!.idempotency
    : exact(context.message.properties.messageId ?? "");
  if (!key?.length) {
    return badInput(
      "The function has idempotency, so the message needs a messageId to be known by",
    );
  }

  const http = settings.http && httpOf(context.message);
  const secret = http && { key, credentials: credentialsOf(http) };
  const found = await claim(
    host.store,
    entryFor(context, key, http, ttl),
    context.inbound.stopping,
    secret && ((result) => sealResult(result, secret)),
  );
  if (!found) return { kind: "withdrawn" };
  if (found.kind === "claimed") context.claim = found.owned;
  const saved = found.saved && decodeResult(found.saved);
  if (!saved) return found.kind === "conflict" ? badInput(OTHER_BODY) : await next(context);

  const { reply, publications } = secret ? openResult(saved, secret) : saved;
  if (found.kind !== "conflict") {
    const told = reply ?? statusOnly(saved.reply) ?? conflict(context);
    return { kind: "returned", reply: told, publications };
  }
  // An event has no caller to answer, and is kept as a dead letter.
  if (reply || !context.request) return badInput(OTHER_BODY);
  return { kind: "returned", reply: conflict(context), publications: [] };
}

function entryFor(
  { message, inbound, terms, version }: MessageContext,
  key: Text,
  http: HttpRequest | undefined,
  ttl: number,
): Entry {
  const scope = scopeOf(inbound.session, version.topology.queue.name);
  return {
    ...namesOf(key, scope, version.settings),
    // An envelope's id says that two messages are the same, though their bodies may differ.
    digest: terms?.id && !version.settings.idempotency!.computed
      ? "by id"
      : digestOf(message, http, version.settings),
    ttl,
  };
}

/**
 * A key that is computed, or that may come by HTTP, can be a secret, and is stored as its hash. A
 * plain `messageId` is in the log anyway, and an index takes ids that rise much faster than hashes.
 * The entry may have the other name from before an edit, or from the first release.
 */
function namesOf(
  key: Text,
  scope: string,
  { http, idempotency }: Settings,
): Pick<Entry, "key" | "formerKey"> {
  const hashed = `${scope}:#${hash("sha256", key, "base64url")}`;
  if (typeof key !== "string" || !/^[ -~]{1,200}$/.test(key)) return { key: hashed };
  const plain = `${scope}:=${key}`;
  return http || idempotency?.computed
    ? { key: hashed, formerKey: plain }
    : { key: plain, formerKey: hashed };
}

function conflict({ request, version: { log } }: MessageContext): Content {
  const id = newId();
  if (request) log.warn(OTHER_SENDER, { event: "idempotency_conflict", id });
  return conflictReply(id);
}

function badInput(text: string): Outcome {
  return { kind: "failed", failure: finalFailure("bad_input", text) };
}
