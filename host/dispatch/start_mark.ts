// When a request times out, the gateway may answer 429 only if no host has started that request. So
// a host writes a "start mark" to the store before it runs a rate-limited HTTP request. The mark is
// a token bucket for that request alone, with one token: stages/limit.ts takes the token, and
// web/forward.ts checks whether it is still there.

import { hash } from "node:crypto";
import type { Bucket, Settings } from "../config/settings.ts";
import type { Content } from "../message/message.ts";

/** Milliseconds added to the function's timeout, so that a mark lasts longer than its request. */
const MARGIN = 60_000;

export function startMark(
  scope: string,
  { timeout }: Settings,
  { properties }: Content,
): [key: string, bucket: Bucket] {
  const key = `${scope}:started:${hash("sha256", properties.messageId ?? "", "base64url")}`;
  return [key, { limit: 1, per: timeout + MARGIN, burst: 1 }];
}
