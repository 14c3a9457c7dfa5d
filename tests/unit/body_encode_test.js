import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { decodeBody, encodeBody } from "../../host/message/body/mod.ts";

const JSON_TYPE = "application/json";
const maxBody = 2 ** 16;
const encode = (value, options) => encodeBody(value, { json: false, maxBody, ...options });
const sent = (body, contentType) => ({ body: new Uint8Array(Buffer.from(body)), contentType });
const refusal = (message, code = "bad_output") => ({ name: "Refusal", code, message });

Deno.test("a scalar answers JSON with JSON and anything else with text", () => {
  for (const value of [1.5, true, 2n ** 64n, "é", ""]) {
    const json = typeof value === "string" ? `"${value}"` : String(value);
    assert.deepEqual(encode(value), sent(String(value), "text/plain"));
    assert.deepEqual(encode(value, { json: true }), sent(json, JSON_TYPE));
  }
});

Deno.test("other values do not depend on the request", () => {
  for (const json of [false, true]) {
    assert.deepEqual(encode(undefined, { json }), { body: new Uint8Array(0) });
    assert.deepEqual(encode(null, { json }), sent("null", JSON_TYPE));
    assert.deepEqual(encode({ id: 1n }, { json }), sent('{"id":1}', JSON_TYPE));
    for (const value of [NaN, Symbol(), () => {}, new Float32Array(1), { toJSON() {} }]) {
      assert.throws(() => encode(value, { json }), refusal(/^result is /));
    }
  }
});

Deno.test("bytes are copied", () => {
  const bytes = new Uint8Array([1, 2]);
  const results = [bytes, bytes.buffer, Buffer.from(bytes.buffer)].map((value) => encode(value));
  bytes.fill(0);
  for (const result of results) assert.deepEqual(result, sent([1, 2], "application/octet-stream"));
  structuredClone(bytes.buffer, { transfer: [bytes.buffer] });
  assert.throws(() => encode(bytes), refusal(/transferred/));
});

Deno.test("with an explicit type a string or bytes go as they are", () => {
  const cases = [
    ['{"a": 1}', JSON_TYPE, '{"a": 1}'],
    ["a,é\n", "text/csv; charset=UTF-8", "a,é\n"],
    ["é", "text/plain; charset=ISO-8859-1", [0xe9]],
    [new Uint8Array([0xff]), "text/plain; charset=koi8-r", [0xff]],
    [{ a: 1 }, "application/problem+json", '{"a":1}'],
    [undefined, "text/csv", ""],
  ];
  for (const [value, contentType, body] of cases) {
    assert.deepEqual(encode(value, { json: true, contentType }), sent(body, contentType));
  }
});

Deno.test("text that its charset cannot carry, and an unusable type, are refused", () => {
  assert.throws(() => encode("a\ud83d"), refusal(/lone surrogate/));
  const cases = [
    ["text/plain; charset=latin1", /index 1 that iso-8859-1 lacks/],
    ["text/plain; charset=ascii", /index 0 that us-ascii lacks/],
    ["text/plain; charset=utf-16", /"utf-16"/],
    ["a".repeat(256), /255/],
    [42, /must be a string/],
  ];
  for (const [contentType, message] of cases) {
    assert.throws(() => encode("é€", { contentType }), refusal(message));
  }
});

Deno.test("maxBody counts the encoded bytes", () => {
  for (const value of ["éé", new Uint8Array(4), [""], [12n]]) {
    assert.equal(encode(value, { maxBody: 4 }).body.length, 4);
    assert.throws(() => encode(value, { maxBody: 3 }), refusal(/3 bytes/, "too_large"));
  }
  let doubling = [];
  for (let level = 0; level < 50; level++) doubling = [doubling, doubling];
  assert.throws(() => encode(doubling), refusal(/maxBody/, "too_large"));
});

Deno.test("a string comes back as it was sent", async () => {
  const property = fc.property(fc.string({ unit: "grapheme" }), fc.boolean(), (text, json) => {
    const { body, contentType } = encode(text, { json });
    assert.equal(decodeBody(body, { contentType }, { maxBody }), text);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
