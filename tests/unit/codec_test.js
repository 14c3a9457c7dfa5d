import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createRequire } from "node:module";
import * as fc from "fast-check";
import { describeAddress, parseAddresses } from "../../host/broker/connection/address.ts";
import { formatDuration, formatSize, parseDuration, parseSize } from "../../host/api/units.ts";
import { exact, Reader, truncate, utf8, Writer } from "../../host/message/bytes.ts";
import { decodeProperties, encodeProperties } from "../../host/message/properties.ts";
import {
  decodeTable,
  encodeTable,
  joinTable,
  scalarIn,
  splitTable,
  textIn,
} from "../../host/message/table.ts";

// amqplib's codec is the second opinion. The package does not export it.
const require = createRequire(import.meta.url);
const theirs = require(require.resolve("amqplib").replace(/[^/]+$/, "lib/codec.js"));

const check = (...args) => fc.assert(fc.property(...args), { seed: 2, numRuns: 300 });
const text = fc.string({ unit: "binary", maxLength: 40 });
const double = fc.double({ noNaN: true, noDefaultInfinity: true });

function tables(name, ...scalars) {
  return fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, ...scalars, fc.array(tie("value")), tie("table")),
    table: fc.dictionary(name, tie("value"), { maxKeys: 5, noNullPrototype: true }),
  })).table;
}

const COMMON = [text, fc.boolean(), fc.constant(null), fc.integer()];
const table = tables(
  fc.oneof(text, fc.constant("__proto__")),
  ...COMMON,
  double.filter((value) => !Number.isSafeInteger(value)),
  fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  fc.uint8Array(),
  fc.nat().map((seconds) => new Date(seconds * 1000)),
);

Deno.test("a table comes back as it was written, and splits and joins to the same bytes", async () => {
  await check(table, (headers) => {
    const bytes = encodeTable(headers);
    assert.deepEqual(decodeTable(bytes), headers);
    assert.deepEqual(joinTable(splitTable(bytes)), bytes);
  });
});

Deno.test("a header is found by its exact name, and keeps its value under another", async () => {
  const name = fc.string({ unit: fc.constantFrom("a", "A", "é", "€", "😀"), maxLength: 3 });
  await check(fc.tuple(fc.dictionary(name, fc.integer()), name), ([headers, sought]) => {
    const fields = splitTable(encodeTable(headers));
    assert.equal(scalarIn(fields, sought), headers[sought]);
    for (const field of fields) {
      assert.equal(scalarIn([field.renamed(sought)], sought), headers[field.name]);
    }
  });
});

Deno.test("a header is read as text if it is a string or bytes, and never if it is anything else", async () => {
  await check(table, (headers) => {
    const fields = splitTable(encodeTable(headers));
    for (const [name, value] of Object.entries(headers)) {
      const text = value instanceof Uint8Array ? Buffer.from(value).toString() : value;
      assert.equal(textIn(fields, name), typeof text === "string" ? text : undefined);
    }
    assert.equal(textIn(fields, "a name that no table has"), undefined);
  });
});

Deno.test("amqplib and Warren read each other's tables", async () => {
  const name = fc.stringMatching(/^[a-zé-]{0,9}$/);
  await check(tables(name, ...COMMON, fc.integer().map((whole) => whole + 0.5)), (headers) => {
    assert.deepEqual(theirs.decodeFields(Buffer.from(encodeTable(headers))), headers);
    const buffer = Buffer.alloc(2 ** 18);
    const end = theirs.encodeTable(buffer, headers, 0);
    assert.deepEqual(decodeTable(buffer.subarray(4, end)), headers);
  });
});

Deno.test("a table that is cut short is an error, or the whole entries before the cut", async () => {
  await check(table, fc.nat(), (headers, cut) => {
    const bytes = encodeTable(headers);
    let part;
    try {
      part = decodeTable(bytes.subarray(0, cut % (bytes.length + 1)));
    } catch (error) {
      return assert.ok(error instanceof RangeError, error);
    }
    for (const name of Object.keys(part)) assert.deepEqual(part[name], headers[name]);
  });
});

Deno.test("a value that a header would change is refused with its path", () => {
  for (const value of [NaN, 2n ** 63n, new Map(), new Date(NaN), undefined, () => {}, "\ud800"]) {
    assert.throws(() => encodeTable({ a: [value] }), /headers\.a\[0\] /);
  }
});

Deno.test("properties come back byte for byte, UTF-8 or not", async () => {
  const short = fc.oneof(
    text,
    fc.uint8Array({ maxLength: 254 }).map((b) => Uint8Array.of(255, ...b)),
  );
  const shorts = "contentType contentEncoding correlationId replyTo expiration messageId type " +
    "userId appId clusterId";
  const properties = fc.record({
    ...Object.fromEntries(shorts.split(" ").map((name) => [name, short])),
    headers: table.map((headers) => encodeTable(headers)),
    deliveryMode: fc.nat(255),
    priority: fc.nat(255),
    timestamp: fc.bigInt(0n, 2n ** 64n - 1n),
  }, { requiredKeys: [], noNullPrototype: true });
  await check(
    properties,
    (given) => {
      const found = decodeProperties(encodeProperties(given));
      for (const name of shorts.split(" ")) if (name in found) found[name] = exact(found[name]);
      assert.deepEqual(found, given);
    },
  );
  assert.throws(() => encodeProperties({ type: "é".repeat(128) }), /type .* 255 bytes; got 256/);
});

Deno.test("what a writer has handed out stays as it was, however the writer grows", async () => {
  const chunk = fc.tuple(fc.nat(2 ** 32 - 1), text, fc.nat(20_000), fc.boolean());
  await check(fc.array(chunk), (chunks) => {
    const writer = new Writer();
    const taken = chunks.map(([number, word, length, abandon]) => {
      if (abandon) writer.long("half a value").reset();
      return writer.u32(number).short(word, "word").long("é".repeat(length)).take();
    });
    for (const [index, [number, word, length]] of chunks.entries()) {
      const reader = new Reader(taken[index]);
      assert.deepEqual(
        [reader.u32(), exact(reader.short()), exact(reader.long()), reader.done],
        [number, word, "é".repeat(length), true],
      );
    }
  });
});

Deno.test("truncate keeps whole characters within the limit, and leaves what fits", async () => {
  await check(text, fc.integer({ min: 3, max: 160 }), (given, limit) => {
    const cut = truncate(given, limit);
    if (utf8(given).length <= limit) return assert.equal(cut, given);
    assert.ok(utf8(cut).length <= limit && cut.isWellFormed() && cut.endsWith("…"));
    assert.ok(given.startsWith(cut.slice(0, -1)));
  });
});

Deno.test("durations and sizes are read exactly, and written to within a hundredth", async () => {
  const kinds = [
    [parseDuration, formatDuration, { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 }],
    [parseSize, formatSize, { B: 1, KB: 2 ** 10, MB: 2 ** 20, GB: 2 ** 30 }],
  ];
  for (const [parse, format, units] of kinds) {
    await check(fc.nat(1e6), fc.constantFrom(...Object.entries(units)), (count, [unit, scale]) => {
      assert.equal(parse(`${count}${unit}`), count * scale);
      assert.ok(Math.abs(parse(format(count * scale)) - count * scale) <= count * scale / 100);
    });
    for (const bad of ["", "5", "-1s", "1,5s", "1h30m", "1e3ms", "1x", -1, NaN, Infinity, null]) {
      assert.equal(parse(bad), undefined, `${bad}`);
    }
  }
});

Deno.test("any login and vhost survive a URL, and its description has no login", async () => {
  const word = text.filter((given) => !/^\.{0,2}$/.test(given));
  await check(word, word, word, (username, password, vhost) => {
    const [user, secret, path] = [username, password, vhost].map(encodeURIComponent);
    const [first, second] = parseAddresses(`amqp://${user}:${secret}@[::1]/${path}, amqps://b`);
    assert.deepEqual([first.username, first.password, first.vhost], [username, password, vhost]);
    assert.equal(describeAddress(first), `amqp://[::1]:5672${vhost === "/" ? "" : `/${path}`}`);
    assert.deepEqual([second.hostname, second.port, second.username], ["b", 5671, "guest"]);
  });
});
