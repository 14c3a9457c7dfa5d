// The result of an HTTP request is stored encrypted. Decrypting the reply takes the request's
// idempotency key and credentials, neither of which is stored. Decrypting the publications takes
// only the key, since any repeat must be able to send them. This is part of the store's schema.

import { Buffer } from "node:buffer";
import { createCipheriv, createDecipheriv, hash, hkdfSync, randomBytes } from "node:crypto";
import type { Text } from "../../api/message.ts";
import { NO_BYTES, readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { statusIn } from "../../message/read_reply.ts";
import { decodeResult, encodeResult, type Result } from "../../message/result.ts";
import { encodeTable } from "../../message/table.ts";

/** The `type` of sealed content, and of such content that had no body. */
const SEALED = "warren.sealed";
const SEALED_EMPTY = "warren.sealed.empty";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface Secret {
  key: Text;
  credentials?: string;
}

export function sealResult({ reply, publications }: Result, secret: Secret): Result {
  return {
    reply: seal(reply, secret),
    publications: publications.map((one) => ({ ...one, ...seal(one, { key: secret.key }) })),
  };
}

/**
 * The result has a reply only if the credentials match. The first release encrypted nothing, so the
 * replies that it stored are withheld, and its publications are used as they are.
 */
export function openResult(
  { reply, publications }: Result,
  secret: Secret,
): Pick<Result, "publications"> & { reply?: Content } {
  return {
    reply: open(reply, secret),
    publications: publications.map((one) => ({ ...one, ...open(one, { key: secret.key }) })),
  };
}

/** What anyone may know of a stored reply that had no body: its status, without its headers. */
export function statusOnly(
  stored: Content,
): Content | undefined {
  const { properties: { type, contentType }, body } = stored;
  const empty = body.length === 0 || readable(type) === SEALED_EMPTY;
  return empty
    ? { properties: { contentType, headers: statusHeader(stored) }, body: NO_BYTES }
    : undefined;
}

function statusHeader(content: Content): Uint8Array | undefined {
  const status = statusIn(content);
  return status === undefined ? undefined : encodeTable({ [HEADER.status]: status });
}

/**
 * The body is a nonce, a tag and the ciphertext. The properties that `statusOnly` needs stay plain.
 */
function seal(content: Content, secret: Secret): Content {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, keyOf(secret, nonce), nonce);
  const text = [cipher.update(encodeResult({ reply: content, publications: [] })), cipher.final()];
  return {
    properties: {
      type: content.body.length > 0 ? SEALED : SEALED_EMPTY,
      contentType: content.properties.contentType,
      headers: statusHeader(content),
    },
    body: Buffer.concat([nonce, cipher.getAuthTag(), ...text]),
  };
}

function open({ properties, body }: Content, secret: Secret): Content | undefined {
  if (!readable(properties.type)?.startsWith(SEALED)) return undefined;
  const nonce = body.subarray(0, NONCE_BYTES);
  const decipher = createDecipheriv(CIPHER, keyOf(secret, nonce), nonce);
  decipher.setAuthTag(body.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
  const plain = decipher.update(body.subarray(NONCE_BYTES + TAG_BYTES));
  try {
    decipher.final();
  } catch {
    return undefined;
  }
  return decodeResult(plain).reply;
}

/**
 * Derives from the idempotency key and not its hash, since the store has that hash as the entry's
 * name.
 */
function keyOf({ key, credentials = "" }: Secret, nonce: Uint8Array): Uint8Array {
  return new Uint8Array(hkdfSync("sha256", key, nonce, hash("sha256", credentials), 32));
}
