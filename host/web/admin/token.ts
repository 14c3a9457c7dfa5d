// The secret that guards the dashboard's data and actions.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { dirname, join } from "node:path";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../../api/errors.ts";

const log = getLogger(["warren", "admin"]);

/** The characters that an Authorization header can carry. */
export const TOKEN_SHAPE = /^[!-~]{1,512}$/;

/** The project's token, made on first use. If it cannot be kept, it lasts for this run. */
export async function projectToken(root: string): Promise<string> {
  const path = join(root, ".warren/token");
  const fresh = randomBytes(24).toString("base64url");
  try {
    await Deno.mkdir(dirname(path), { recursive: true });
    using file = await Deno.open(path, { write: true, create: true, mode: 0o600 });
    // The lock makes the second of two hosts that start together find the first one's token.
    await file.lock(true);
    const kept = await read(path);
    await Deno.chmod(path, 0o600);
    if (!kept) await Deno.writeTextFile(path, `${fresh}\n`);
    return kept ?? fresh;
  } catch (error) {
    const kept = await read(path).catch(() => undefined);
    if (kept) return kept;
    log.warn("Cannot keep the dashboard's token: {cause}. Set WARREN_TOKEN to choose one", {
      cause: messageOf(error),
    });
    return fresh;
  }
}

async function read(path: string): Promise<string | undefined> {
  return TOKEN_SHAPE.exec((await Deno.readTextFile(path)).trim())?.[0];
}

/** Compares digests, so that the time taken says nothing of the token or of its length. */
export function bearsToken(request: Request, token: string): boolean {
  const [, offered = ""] = /^Bearer (.+)$/i.exec(request.headers.get("authorization") ?? "") ?? [];
  const digest = (text: string): Uint8Array => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(offered), digest(token));
}
