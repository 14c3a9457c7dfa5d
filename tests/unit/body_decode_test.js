import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { decodeBody, isJsonType } from "../../host/message/body/mod.ts";

const JSON_TYPE = "application/json";
const bytesOf = (body) => new Uint8Array(Buffer.from(body));
const decode = (body, contentType, contentEncoding, options) =>
  decodeBody(bytesOf(body), { contentType, contentEncoding }, { maxBody: 2 ** 20, ...options });
const refusal = (message, code = "bad_input") => ({ name: "Refusal", code, message });

Deno.test("the content type picks the reading, in any letter case", () => {
  for (const type of [JSON_TYPE, " Application/JSON ; charset=UTF-8", "application/ld+json"]) {
    assert.equal(isJsonType(type), true);
    assert.equal(decode("30", type), 30);
  }
  for (const type of [undefined, "", "application/jsonl", "text/plain; a=b+json"]) {
    assert.equal(isJsonType(type), false);
  }
  assert.equal(decode("{}", "TEXT/csv"), "{}");
  assert.deepEqual(decode("{}", "application/xml", "utf-8"), bytesOf("{}"));
});

Deno.test("without a content type only an object or array is parsed", () => {
  for (const type of [undefined, "", " "]) {
    assert.deepEqual(decode('\ufeff\n {"a":[1]}', type), { a: [1] });
    for (const text of ["30", "null", '"a"', "[INFO] ready", "{name}", "[1e999 left"]) {
      assert.equal(decode(text, type), text);
    }
  }
  assert.throws(() => decode("[1e999]"), refusal(/overflows/));
  assert.throws(() => decode([0xff]), refusal(/not valid utf-8.*body: "bytes"/));
});

Deno.test("the body setting overrides the content type", () => {
  assert.equal(decode("30", "image/png", undefined, { body: "json" }), 30);
  assert.equal(decode("{", JSON_TYPE, undefined, { body: "text" }), "{");
  assert.deepEqual(decode("a", "text/plain;charset=x", "br", { body: "bytes" }), bytesOf("a"));
});

Deno.test("an empty body is undefined unless text or bytes is asked for", () => {
  for (const [body, encoding] of [[""], ["", "gzip"], [gzipSync(""), "gzip"]]) {
    for (const type of [undefined, JSON_TYPE, "image/png"]) {
      assert.equal(decode(body, type, encoding), undefined);
    }
    assert.equal(decode(body, "text/plain", encoding), "");
    assert.equal(decode(body, JSON_TYPE, encoding, { body: "text" }), "");
    assert.equal(decode(body, "text/plain", encoding, { body: "json" }), undefined);
    assert.deepEqual(decode(body, JSON_TYPE, encoding, { body: "bytes" }), bytesOf(""));
  }
});

Deno.test("a charset is read from the type or from contentEncoding", () => {
  const cases = [
    [["UTF-8", "utf8", "utf_8", "utf-8-sig"], [0xef, 0xbb, 0xbf, 0xc3, 0xa9], "é"],
    [["ISO-8859-1", "latin-1", "latin_1", "iso8859_1"], [0xe9, 0x80], "é\x80"],
    [["windows-1252", "Cp1252"], [0xe9, 0x80], "é€"],
    [["US-ASCII", "ascii"], [0x61], "a"],
    [["UTF-16", "UTF-16BE"], [0xfe, 0xff, 0, 0xe9], "é"],
    [["utf_16", "utf-16le"], [0xff, 0xfe, 0xe9, 0], "é"],
    [["utf_16_le"], [0xe9, 0], "é"],
    [["Shift_JIS"], [0x82, 0xa0], "あ"],
  ];
  for (const [names, bytes, text] of cases) {
    for (const name of names) {
      assert.equal(decode(bytes, `text/plain; a=";charset=x"; Charset="${name}"`), text, name);
      assert.equal(decode(bytes, "text/plain", name), text, name);
    }
  }
  assert.equal(decode([0xe9], "text/plain;charset=latin1", "UTF-8"), "é");
  for (const name of ["identity", "binary", ""]) assert.equal(decode("1", JSON_TYPE, name), 1);
});

Deno.test("bad bytes and unknown labels are refused with the setting that accepts them", () => {
  const cases = [
    [[0xc3], "text/plain", undefined, /not valid utf-8/],
    ["é", "text/plain", "us-ascii", /not valid us-ascii/],
    [[0x61, 0, 0x62], "text/plain", "utf-16le", /not valid utf-16le/],
    [[0x61, 0], "text/plain", "utf-16", /no byte order mark/],
    ["a", "text/plain; charset=utf-32", undefined, /"utf-32" is not supported/],
    ["a", "image/png", "br", /"br" is not gzip/],
    ["a", "text/plain", "gzip, deflate", /several compressions/],
    ["a", "text/plain", "utf-8, latin1", /several charsets/],
  ];
  for (const [body, type, encoding, cause] of cases) {
    assert.throws(() => decode(body, type, encoding), refusal(cause));
    assert.throws(() => decode(body, type, encoding), refusal(/body: "bytes"/));
    assert.deepEqual(decode(body, type, encoding, { body: "bytes" }), bytesOf(body));
  }
});

Deno.test("gzip and deflate are inflated", () => {
  for (const label of ["gzip", "GZIP", "x-gzip", "gzip, UTF-8", "gzip:UTF-8"]) {
    assert.deepEqual(decode(gzipSync('["é"]'), JSON_TYPE, label), ["é"]);
  }
  assert.equal(decode(deflateSync(bytesOf([0xe9])), "text/plain", "deflate:ISO-8859-1"), "é");
  assert.equal(decode([...gzipSync("a"), ...gzipSync("b")], "text/plain", "gzip"), "ab");
});

Deno.test("damaged compression is refused", () => {
  for (const [label, packed] of [["gzip", gzipSync("hello")], ["deflate", deflateSync("hello")]]) {
    const damaged = [[...packed, 1, 2, 3], "hello", deflateRawSync("hello")];
    for (let end = 1; end < packed.length; end++) damaged.push(packed.subarray(0, end));
    for (const body of damaged) {
      assert.throws(() => decode(body, "text/plain", label), refusal(/not valid (gzip|deflate)/));
    }
  }
});

Deno.test("maxBody holds to the byte, before and after inflation", () => {
  const text = "a".repeat(100);
  for (const [body, label] of [[text], [gzipSync(text), "gzip"], [deflateSync(text), "deflate"]]) {
    assert.equal(decode(body, "text/plain", label, { maxBody: 100 }), text);
    assert.throws(
      () => decode(body, "text/plain", label, { maxBody: 99 }),
      refusal(/99 bytes.*maxBody/, "too_large"),
    );
  }
});

Deno.test("a bomb is refused before its damaged end is reached", () => {
  const bomb = gzipSync(new Uint8Array(2 ** 23)).subarray(0, -8);
  assert.throws(() => decode(bomb, undefined, "gzip"), refusal(/inflated/, "too_large"));
});

Deno.test("bytes are a plain Uint8Array that owns its buffer, copied only from a view", () => {
  const options = { body: "bytes", maxBody: 100 };
  const whole = Buffer.from(new ArrayBuffer(3));
  const inputs = [[whole, {}], [whole.subarray(1), {}], [gzipSync("a"), {
    contentEncoding: "gzip",
  }]];
  for (const [bytes, labels] of inputs) {
    const input = decodeBody(bytes, labels, options);
    assert.equal(Object.getPrototypeOf(input), Uint8Array.prototype);
    assert.equal(input.buffer.byteLength, input.length);
    assert.equal(input.buffer === bytes.buffer, bytes === whole);
  }
});

Deno.test("arbitrary bytes under any label fail only as bad_input", async () => {
  const types = fc.constantFrom(undefined, JSON_TYPE, "text/plain");
  const encodings = fc.oneof(fc.constantFrom("gzip", "deflate", "utf-16", "gbk"), fc.string());
  const property = fc.property(fc.uint8Array(), types, encodings, (bytes, type, encoding) => {
    try {
      decode(bytes, type, encoding);
    } catch (error) {
      assert.equal(error.code, "bad_input");
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
