// A gateway that got no answer may say 429 only if its request never started, on any host. So a
// rate-limited HTTP request leaves a mark in the store: it empties a bucket of its own.

import { hash } from "node:crypto";
import type { Bucket, Settings } from "../config/settings.ts";
import type { Content } from "../message/message.ts";

/** A mark outlasts its function's timeout by this many milliseconds, and so its request. */
const MARGIN = 60_000;

export function startMark(
  scope: string,
  { timeout }: Settings,
  { properties }: Content,
): [key: string, bucket: Bucket] {
  const key = `${scope}:started:${hash("sha256", properties.messageId ?? "", "base64url")}`;
  return [key, { limit: 1, per: timeout + MARGIN, burst: 1 }];
}
