import assert from "node:assert/strict";
import { join } from "node:path";
import * as fc from "fast-check";
import { readEnvFile } from "../../host/registry/text_files.ts";
import { project } from "../support/project.js";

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
    ["B=${hunter2}", /no earlier line.*single quotes/],
    ["B=${LATER}\nLATER=hunter2", /no earlier line/],
    ["B=${A:-hunter2}", /only a name/],
    ["B=hunter2@$A/shop", /write \$\{NAME\}.*single quotes/],
    ["B=${AMQP_URL}", /no function may see/],
  ];
  for (const [line, cause] of cases) {
    assert.throws(
      () => env.read(`A="one\ntwo"\n${line}\n`),
      ({ message }) => /:3: /.test(message) && cause.test(message) && !/hunter2/.test(message),
    );
  }
});

Deno.test("${NAME} expands as it does for deno --env-file", async () => {
  await using files = await project({
    ".env": [
      ...["SHOP_HOST=db", "A=pg://${SHOP_HOST}/shop", 'B="${A}?${SHOP_HOST}"', "C='${SHOP_HOST}'"],
      ...["D=\\${SHOP_HOST}", "E=${C}", "HOME=ignored", "F=${HOME}/data", "G=", "H=<${G}>"],
    ].join("\n"),
  });
  const args = ["eval", "--env-file", "console.log(JSON.stringify(Deno.env.toObject()))"];
  const { stdout } = await new Deno.Command(Deno.execPath(), { args, cwd: files.root }).output();
  const deno = JSON.parse(new TextDecoder().decode(stdout));
  const own = readEnvFile(files.path(".env"));
  assert.equal(own.A, "pg://db/shop");
  assert.deepEqual(
    [..."ABCDEFGH"].map((name) => own[name]),
    [..."ABCDEFGH"].map((name) => deno[name]),
  );
});

Deno.test("a $ in a password stays", async () => {
  await using env = await reader();
  for (
    const password of ["pa$word", "pa$$w0rd", "$2b$10$abc", "end$", "a${b", "a${1}", "a\\$b", "$_"]
  ) {
    assert.deepEqual(env.read(`A=${password}\nB="${password}"`), { A: password, B: password });
  }
});
