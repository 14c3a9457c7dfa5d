import assert from "node:assert/strict";
import * as fc from "fast-check";
import { toPortable } from "../../host/config/portable.ts";
import { exportsOfInert } from "../../host/registry/inert_module.ts";

const noImports = () => assert.fail("no import");

const name = fc.constantFrom("a", "b", "c", "Map", "undefined");
const key = fc.constantFrom("a", "b", "1", "0x10", "'x y'", "__proto__", "'__proto__'", "[a]");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3, depthSize: "small" },
    fc.constantFrom("1", "-0", "1_000", "2n", "'1'", "`t\\n`", "null", "true", "/x/", "Infinity"),
    fc.constantFrom("(() => 1)", "(async function* () {})", "new Map()", "new Set"),
    name,
    fc.tuple(tie("value"), fc.constantFrom("+", "-", "*", "/", "**"), tie("value"))
      .map(([left, operator, right]) => `((${left}) ${operator} (${right}))`),
    fc.tuple(tie("value"), fc.constantFrom("a", "b", "length")).map(([of, key]) =>
      `(${of}).${key}`
    ),
    fc.array(tie("value"), { maxLength: 2 }).map((items) => `[${items}]`),
    fc.array(tie("property"), { maxLength: 3 }).map((properties) => `({${properties}})`),
  ),
  property: fc.oneof(
    fc.tuple(key, tie("value")).map((parts) => parts.join(": ")),
    tie("value").map((value) => `...${value}`),
    fc.constantFrom("a", "b() {}", "get a() { return 1; }"),
  ),
}));
const statement = fc.tuple(fc.nat(5), name, value).map(([form, name, value]) =>
  [
    `const ${name} = ${value};`,
    `export const ${name} = ${value};`,
    `export let ${name} = ${value};`,
    `export function ${name}() {}`,
    `export { ${name} as other };`,
    `export default ${value};`,
  ][form]
);

Deno.test("what the syntax proves is what running the module gives", async () => {
  let proven = 0;
  const property = fc.asyncProperty(fc.array(statement, { maxLength: 3 }), async (statements) => {
    const text = statements.join("\n");
    const inert = await Promise.try(exportsOfInert, text, noImports).catch(() => undefined);
    if (!inert) return;
    proven++;
    const real = await import(`data:text/javascript,${encodeURIComponent(text)}`);
    assert.deepEqual(toPortable({ ...inert }), toPortable({ ...real }));
  });
  await fc.assert(property, { seed: 19, numRuns: 1500 });
  assert.ok(proven > 200, `only ${proven} were inert`);
});

Deno.test("a module whose loading could do or depend on anything is not inert", () => {
  const spreads = `const a = {${Array.from({ length: 200 }, (_, n) => `k${n}: 1`)}};
    const b = {${"...a,".repeat(200)}};`;
  for (
    const text of [
      "export const config = { timeout: Date.now() };",
      "export const config = { queue: process.env.QUEUE };",
      "export const config = { queue: import.meta.url };",
      "export const config = {}; config.queue = 'other';",
      "export const config = { get queue() { return 'a'; } };",
      "export const config = { queue: `${Math.random()}` };",
      "export default class { static { throw 1; } }",
      "export function then() {}",
      "export * from './other.js';",
      "const { a } = { a: 1 };",
      "const a = b, b = 1;",
      "const m = new Map(); function Map() { throw 1; }",
      "await 1;",
      "while (true);",
      spreads,
    ]
  ) assert.throws(() => exportsOfInert(text, noImports), TypeError, text);
});
