// Runs a function once for each key. Its result goes into the store before anything is published,
// so that whoever meets the key next can finish the sending, or answer with the same reply.

import { hash } from "node:crypto";
import { exact, type Text } from "../../contract/bytes.ts";
import { httpOf } from "../../contract/http.ts";
import { finalFailure, type Outcome } from "../../contract/outcome.ts";
import type { Entry } from "../../store/store.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { claim } from "../idempotency/claims.ts";
import { decodeResult } from "../idempotency/saved_result.ts";
import { scopeOf } from "../scope.ts";
import { findKeys } from "./keys.ts";

export const deduplicate: Stage = (context, next) =>
  context.version.settings.idempotency ? once(context, next) : next(context);

async function once(context: MessageContext, next: Next): Promise<Outcome> {
  const { host, settings } = context.version;
  const { computed, ttl } = settings.idempotency!;
  const instead = computed && !context.keys && await findKeys(context);
  if (instead) return instead;
  const key = computed
    ? context.keys!.idempotency
    : exact(context.message.properties.messageId ?? "");
  if (!key?.length) {
    return refuse("The function has idempotency, so the message needs a messageId to be known by");
  }

  const found = await claim(host.store, entryFor(context, key, ttl), context.source.stopping);
  if (!found) return { kind: "withdrawn" };
  if (found.kind === "conflict") {
    return refuse("This idempotency key was already used with a different body");
  }
  if (found.kind === "claimed") context.claim = found.held;
  return found.saved ? { kind: "returned", ...decodeResult(found.saved) } : await next(context);
}

function entryFor({ message, source, version }: MessageContext, key: Text, ttl: number): Entry {
  const plain = typeof key === "string" && /^[ -~]{1,200}$/.test(key);
  const scope = scopeOf(source.session, version.topology.queue.name);
  // An HTTP request says what it is about in its path, too.
  const http = version.settings.http && httpOf(message);
  const digest = hash("sha256", message.body, "base64url").slice(0, 22);
  return {
    key: `${scope}:${plain ? `=${key}` : `#${hash("sha256", key, "base64url")}`}`,
    digest: http
      ? hash("sha256", JSON.stringify([digest, http.params, http.query]), "base64url").slice(0, 22)
      : digest,
    ttl,
  };
}

function refuse(text: string): Outcome {
  return { kind: "failed", failure: finalFailure("bad_input", text) };
}
