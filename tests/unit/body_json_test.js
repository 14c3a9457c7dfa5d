import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { Readable } from "node:stream";
import * as fc from "fast-check";
import { parseJson, stringifyJson } from "../../host/message/body/mod.ts";

const RUNS = { seed: 1, numRuns: 300 };
const badInput = (message) => ({ name: "Refusal", code: "bad_input", message });
const badOutput = (message) => ({ name: "Refusal", code: "bad_output", message });

Deno.test("only an unsafe integer becomes a bigint", () => {
  assert.deepEqual(
    parseJson("[9007199254740991,9007199254740992,-9007199254740993,1e20,9007199254740993.5]"),
    [9007199254740991, 9007199254740992n, -9007199254740993n, 1e20, 9007199254740994],
  );
  assert.equal(parseJson(" 9007199254740993"), 9007199254740993n);
  assert.deepEqual(parseJson("[9007199254740993.00,1000000000000000.0]"), [
    9007199254740993n,
    1e15,
  ]);
  assert.deepEqual(
    parseJson(String.raw`["\\",9007199254740993,"\"9007199254740993","1e999"]`),
    ["\\", 9007199254740993n, '"9007199254740993', "1e999"],
  );
  assert.deepEqual(parseJson('{"a":9007199254740993,"a":"1"}'), { a: "1" });
});

Deno.test("__proto__ stays plain data", () => {
  for (const member of ['{"a":1}', '{"a":9007199254740993}', "9007199254740993"]) {
    const text = `{"__proto__":${member}}`;
    assert.equal(Object.getPrototypeOf(parseJson(text)), Object.prototype);
    assert.equal(stringifyJson(parseJson(text)), text);
  }
});

Deno.test("overflowing numbers, endless integers and deep nesting are refused", () => {
  for (const text of ["1e309", "[-1E+999]", `${"9".repeat(400)}.5`, `${"9".repeat(300)}e9`]) {
    assert.throws(() => parseJson(text), badInput(/overflows.*body: "text"/));
  }
  assert.equal(parseJson("9".repeat(4300)), 10n ** 4300n - 1n);
  assert.throws(() => parseJson("9".repeat(4301)), badInput(/4300 digits/));
  assert.throws(() => stringifyJson(10n ** 4300n), badOutput(/4300 digits/));

  const deepest = `${"[".repeat(1000)}9007199254740993${"]".repeat(1000)}`;
  assert.equal(stringifyJson(parseJson(deepest)), deepest);
  assert.throws(() => parseJson(`[${deepest}]`), badInput(/1000 levels/));
  assert.throws(() => stringifyJson([parseJson(deepest)]), badOutput(/1000 levels/));
});

Deno.test("a syntax error never quotes the body", () => {
  for (const text of ["hunter2", '{"hunter2":x}', '{"hunter2" 1}', "{12345678901234567890:1}"]) {
    assert.throws(() => parseJson(text), badInput(/^(?!.*(hunter2|12345)).*not valid JSON/));
  }
  assert.throws(() => parseJson('{"a":1,}'), badInput(/position 7/));
  assert.throws(() => parseJson('{"a": NaN}'), badInput(/no NaN or Infinity/));
  assert.throws(() => parseJson("[1,"), badInput(/ends too early/));
});

Deno.test("values with bigints survive the round trip", async () => {
  const leaf = fc.oneof(
    fc.string(),
    fc.maxSafeInteger(),
    fc.bigInt({ min: 2n ** 53n, max: 10n ** 40n }).chain((n) => fc.constantFrom(n, -n, `${n}`)),
  );
  const record = fc.dictionary(fc.string(), fc.array(leaf), { noNullPrototype: true });
  const property = fc.property(fc.oneof(leaf, fc.array(record)), (value) => {
    assert.deepEqual(parseJson(stringifyJson(value)), value);
  });
  await fc.assert(property, RUNS);
});

Deno.test("plain data is written as JSON.stringify writes it, beside a bigint or not", async () => {
  const property = fc.property(fc.jsonValue(), (value) => {
    assert.equal(stringifyJson(value), JSON.stringify(value));
    assert.equal(stringifyJson([1n, value]), `[1,${JSON.stringify(value)}]`);
  });
  await fc.assert(property, RUNS);
});

Deno.test("toJSON, class instances, shared members and undefined properties work", () => {
  const shared = new class Point {
    x = 1;
    norm() {}
  }();
  const values = [
    { a: undefined, b: { toJSON() {} }, c: { toJSON: (key) => key } },
    [new Date(0), new URL("https://example.com"), shared, shared, Object.create(null), "\ud800"],
  ];
  for (const value of values) assert.equal(stringifyJson(value), JSON.stringify(value));
  assert.equal(stringifyJson({ toJSON: () => new Date(0) }), '"1970-01-01T00:00:00.000Z"');
});

Deno.test("what JSON would lose is refused with its path", () => {
  const secretive = new class {
    #cents = 1;
    get cents() {
      return this.#cents;
    }
  }();
  const lossy = [
    [new Map(), new Set(), new WeakMap(), NaN, -Infinity, new Date(NaN), () => {}, Symbol()],
    [new Uint8Array(1), Buffer.from("a"), new ArrayBuffer(1), new Float32Array(1), Object(NaN)],
    [Promise.resolve(), new Error("a"), /a/, new Response(), new Blob([]), new Headers()],
    [new ReadableStream(), Readable.from([]), [].values(), { *[Symbol.iterator]() {} }],
    [secretive, { toJSON: () => new Map() }],
  ].flat();
  for (const tags of lossy) {
    assert.throws(
      () => stringifyJson({ items: [0, { tags }] }),
      badOutput(/^result\.items\[1\]\.tags is /),
    );
  }
  for (const list of [[undefined], new Array(2 ** 31)]) {
    assert.throws(
      () => stringifyJson({ "a b": list }),
      badOutput(/^result\["a b"\]\[0\] is undef/),
    );
  }
  const cycle = { children: [] };
  cycle.children.push(cycle, cycle);
  assert.throws(() => stringifyJson(cycle), badOutput(/^result\.children\[0\] refers back/));
});

Deno.test("what a getter or toJSON throws is the cause, and stays out of the message", () => {
  const cause = new Error("hunter2");
  const fail = () => {
    throw cause;
  };
  const getter = Object.defineProperty({}, "a", { enumerable: true, get: fail });
  for (const value of [getter, { a: { toJSON: fail } }]) {
    assert.throws(() => stringifyJson(value), { ...badOutput(/^result\.a (?!.*hunter2)/), cause });
  }
});
