import assert from "node:assert/strict";
import { join } from "node:path";
import * as fc from "fast-check";
import { readEnvFile } from "../host/registry/text_files.ts";
import { project } from "./support/project.js";

async function reader() {
  const files = await project();
  const read = (text) => {
    files.write(".env", text);
    return readEnvFile(join(files.root, ".env"));
  };
  return { read, [Symbol.asyncDispose]: () => files[Symbol.asyncDispose]() };
}

Deno.test("no line of .env changes what another means", async () => {
  await using env = await reader();
  const forms = [
    ["=", ""],
    ["= ", ""],
    ["=\t", ""],
    ["= # none", ""],
    ['=""', ""],
    ["=a=b", "a=b"],
    [" = two words ", "two words"],
    ["=it's", "it's"],
    ['=x # say "', "x"],
    ['="p#w" # quoted', "p#w"],
    ["='one\nOTHER=two'", "one\nOTHER=two"],
  ];
  const entry = fc.record({
    before: fc.constantFrom("", "\n", "  ", "export ", '# OLD="half\n', "  # it's\n"),
    form: fc.constantFrom(...forms),
  });
  const property = fc.property(fc.array(entry), fc.constantFrom("\n", "\r\n"), (entries, end) => {
    const text = entries.map(({ before, form }, n) => `${before}V${n}${form[0]}`).join("\n");
    const expected = Object.fromEntries(entries.map(({ form }, n) => [`V${n}`, form[1]]));
    assert.deepEqual(env.read(`\ufeff${text.replaceAll("\n", end)}`), expected);
  });
  await fc.assert(property, { seed: 9, numRuns: 300 });
});

Deno.test("a line of .env that is unclear is refused by its number, and not quoted", async () => {
  await using env = await reader();
  const cases = [
    ["hunter2", /NAME=value/],
    ["URL=amqp://me:hunter2#x@h", /Quote the value/],
    ['B="hunter2\\"x"', /closing quote/],
    ['B="hunter2\nC="x"', /closing quote/],
  ];
  for (const [line, cause] of cases) {
    assert.throws(
      () => env.read(`A="one\ntwo"\n${line}\n`),
      ({ message }) => /:3: /.test(message) && cause.test(message) && !/hunter2/.test(message),
    );
  }
});
