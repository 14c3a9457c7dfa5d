// Runs a function once for each key. Its result goes into the store before anything is published,
// so that whoever meets the key next can finish the sending, or answer with the same reply.

import { hash } from "node:crypto";
import { exact, type Text } from "../../contract/bytes.ts";
import { httpOf } from "../../contract/http.ts";
import { finalFailure, type Outcome } from "../../contract/outcome.ts";
import type { Entry } from "../../store/store.ts";
import type { Case } from "../case.ts";
import { publishAll } from "../publications.ts";
import { claim, takeTurn, unfinished, type Won } from "./claims.ts";
import { keysOf } from "./keys.ts";
import { decodeResult, encodeResult, type Result } from "./saved_result.ts";
import { scopeOf } from "./scope.ts";

type Run = (it: Case) => Outcome | Promise<Outcome>;

/** A result that this returns has nothing left to publish. */
export async function once(it: Case, run: Run): Promise<Outcome> {
  const { host, settings: { idempotency } } = it.version;
  const { stopping } = it.delivery;
  const keys = idempotency!.computed ? it.keys ?? await keysOf(it) : undefined;
  if (keys && keys.kind !== "keys") return keys;
  const key = keys ? keys.idempotency : exact(it.message.properties.messageId ?? "");
  if (!key?.length) {
    return refuse("The function has idempotency, so the message needs a messageId to be known by");
  }

  const entry = entryFor(it, key, idempotency!.ttl);
  const endTurn = await takeTurn(entry.key, stopping).catch(() => undefined);
  if (!endTurn) return { kind: "withdrawn" };
  // Unless the store is told how this ended, other hosts wait for as long as this one lives.
  let left: "done" | "failed" | "interrupted" = "interrupted";
  let stopped: Promise<void> | undefined;
  try {
    const won = await claim(host.store, entry, stopping).catch(() => undefined);
    const outcome = won ? await finish(it, entry, won, run) : { kind: "withdrawn" } as const;
    if (outcome.kind === "failed") [left, stopped] = ["failed", outcome.stopped];
    if (outcome.kind === "returned" || won?.kind === "conflict") left = "done";
    return outcome;
  } finally {
    if (left === "done") endTurn();
    else {
      Promise.resolve(stopped)
        .then(() =>
          host.store.use((store) => store.release(entry.key, host.name, left === "interrupted"))
        )
        .then(endTurn, endTurn);
    }
  }
}

async function finish(it: Case, entry: Entry, won: Won, run: Run): Promise<Outcome> {
  if (won.kind === "conflict") {
    return refuse("This idempotency key was already used with a different body");
  }
  const outcome: Outcome = won.saved
    ? { kind: "returned", ...decodeResult(won.saved) }
    : await run(it);
  if (outcome.kind !== "returned" || won.kind === "done") return outcome;

  const { store: keeper, name } = it.version.host;
  const save = (result: Result, done: boolean): Promise<void> =>
    keeper.use((store) =>
      store.save(done ? entry : unfinished(entry), name, encodeResult(result), done)
    );
  if (outcome.publications.length > 0) {
    if (!won.saved) await save(outcome, false);
    const failure = await publishAll(it, outcome.publications);
    if (failure) return { kind: "failed", failure };
  }
  const sent = { ...outcome, publications: [] };
  await save(sent, true);
  return sent;
}

function entryFor({ message, delivery, version }: Case, key: Text, ttl: number): Entry {
  const plain = typeof key === "string" && /^[ -~]{1,200}$/.test(key);
  const scope = scopeOf(delivery.session, version.topology.queue.name);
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
