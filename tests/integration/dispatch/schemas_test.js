// Schemas, and the two formats of others that build on them: NestJS's envelope and AsyncAPI.

import assert from "node:assert/strict";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { nodeProject } from "../../support/npm_packages.js";
import { run } from "../../support/programs.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const IMPORTS = {
  z: `import { z } from "zod";`,
  v: `import * as v from "valibot";`,
};

/** `config` is source text, since it holds schemas. */
const file = (library, config, handler = "(input) => input", top = "") =>
  `${IMPORTS[library]} ${top}
  export const config = { ${config} };
  export default ${handler};`;

const ORDER = {
  zod: file(
    "z",
    `retry: { delay: 1 },
    input: z.object({ name: z.string().refine(async (name) => name !== "taken", "is taken"),
      items: z.array(z.object({ count: z.number() })).default([]), mail: z.any().optional() }),
    output: z.object({ name: z.string(), items: z.array(z.any()), mail: z.email().optional() })`,
    "(input) => ({ ...input, internal: 1 })",
  ),
  valibot: file(
    "v",
    `retry: { delay: 1 },
    input: v.objectAsync({ name: v.pipeAsync(v.string(), v.checkAsync(async (name) => name !== "taken", "is taken")),
      items: v.optional(v.array(v.object({ count: v.number() })), []), mail: v.optional(v.any()) }),
    output: v.object({ name: v.string(), items: v.array(v.any()), mail: v.optional(v.pipe(v.string(), v.email())) })`,
    "(input) => ({ ...input, internal: 1 })",
  ),
};

const NEST_CLIENT = `
  import "reflect-metadata";
  import { ClientProxyFactory, Transport } from "@nestjs/microservices";
  import { lastValueFrom } from "rxjs";
  const options = { urls: [Deno.args[0]], queue: "cats" };
  const client = ClientProxyFactory.create({ transport: Transport.RMQ, options });
  const send = (pattern, data) =>
    lastValueFrom(client.send(pattern, data), { defaultValue: "nothing" }).catch((thrown) => ({ thrown }));
  const results = [await send({ cmd: "find" }, { name: "Tom" }), await send("bad", { name: 1 })];
  for (const name of ["refuse", "throw", "zero", "void"]) results.push(await send("p", { name }));
  await lastValueFrom(client.emit("born", { name: "Kit" }));
  await client.close();
  console.log(JSON.stringify(results));`;

const runIn = (cwd, ...args) => run(Deno.execPath(), ["run", "-A", ...args], { cwd });

const testsFor = (name) => ({
  [`${name}: defaults are filled in, and the result is stripped`]: async () => {
    const { client } = await schemaScene();
    assert.deepEqual(await client.call(name, { name: "a" }), { name: "a", items: [] });
  },
  [`${name}: bad input lists each path and problem, and is not retried`]: async () => {
    const { client, host, peer } = await schemaScene();
    const bad = { name: "taken", items: [{ count: 1 }, { count: "x" }, {}] };
    const { code, message, issues, id } = await client.call(name, bad).catch((error) => error);
    assert.equal(code, "bad_input");
    const paths = issues.map(({ path }) => path.join()).sort();
    assert.deepEqual(paths, ["items,1,count", "items,2,count", "name"]);
    assert.match(message, /input\.name: is taken/);
    assert.match(message, /input\.items\[2\]\.count: \w/);
    assert.equal((await host.logged({ id })).attempt, 1);
    await client.send(name, bad);
    const { headers } = await peer.take(`${name}.dead`);
    assert.deepEqual([headers["warren-error"], headers["warren-attempts"]], ["bad_input", 1]);
  },
  [`${name}: what is wrong with a result goes to the log, not to the caller`]: async () => {
    const { client, host } = await schemaScene();
    const error = await client.call(name, { name: "a", mail: "private" }).catch((error) => error);
    assert.deepEqual([error.code, error.issues], ["bad_output", undefined]);
    assert.doesNotMatch(error.message, /private/);
    await host.logged({ id: error.id, message: /result\.mail/ });
  },
});

const schemaScene = shared(async (use) => {
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/zod.js": ORDER.zod,
      "functions/valibot.js": ORDER.valibot,
      "functions/cats.js": file(
        "z",
        `envelope: "nestjs", input: z.object({ name: z.string() })`,
        `({ name }, { pattern, log }) => {
        if (name === "refuse") throw { name: "PermanentError", code: "no_cat", message: "No cat" };
        if (name === "throw") throw new Error("private");
        log.info(pattern + " " + name);
        return name === "zero" ? 0 : name === "void" ? undefined : { name, pattern };
      }`,
      ),
    }),
  );
  const client = use(await connect(fixture.vhost.url, { timeout: "45s" }));
  return { ...fixture, client };
});

concurrentTests({
  ...testsFor("zod"),
  ...testsFor("valibot"),
  "NestJS's own ClientProxy sends, emits and gets errors": async () => {
    const fixture = await schemaScene();
    const { host, vhost } = fixture;
    const cwd = await nodeProject(fixture.project, "nest");
    fixture.project.write("nest/deno.json", { nodeModulesDir: "manual" });
    fixture.project.write("nest/main.js", NEST_CLIENT);
    const output = await runIn(cwd, "main.js", vhost.url);
    const [found, bad, refused, failed, ...empty] = JSON.parse(output.trim().split("\n").at(-1));
    assert.deepEqual(found, { name: "Tom", pattern: { cmd: "find" } });
    assert.deepEqual([bad.thrown.code, bad.thrown.issues[0].path], ["bad_input", ["name"]]);
    assert.deepEqual([refused.thrown.code, refused.thrown.message], ["no_cat", "No cat"]);
    assert.equal(failed.thrown.code, "failed");
    assert.doesNotMatch(failed.thrown.message, /private/);
    assert.deepEqual(empty, [0, "nothing"]);
    await host.logged({ message: "born Kit" });
  },
  "a body without an envelope is bad input": async () => {
    const { client } = await schemaScene();
    await assert.rejects(client.call("cats", { name: "a" }), {
      code: "bad_input",
      message: /pattern/,
    });
  },
});

const PARSE = `
  const { Parser } = require("@asyncapi/parser");
  new Parser().parse(require("node:fs").readFileSync("api.json", "utf8")).then(({ document, diagnostics }) => {
    const errors = diagnostics.filter(({ severity }) => severity === 0);
    const tree = document?.channels().get("tree").messages().all()[0].payload();
    const twig = tree?.properties().children.items().properties().children.items();
    console.log(JSON.stringify({ errors, twig: twig && Object.keys(twig.properties()) }));
  });`;

Deno.test("warren asyncapi prints what @asyncapi/parser accepts", async () => {
  const plain = (config) => source("() => 1", config);
  const tree = `const Tree = z.object({ at: z.date(), get children() { return z.array(Tree) } });`;
  await using files = await project({
    ...checkoutImports(),
    "functions/tree.js": file(
      "z",
      "input: Tree, output: z.object({ root: Tree })",
      undefined,
      tree,
    ),
    "functions/nest.js": file("z", `envelope: "nestjs", input: Tree`, undefined, tree),
    "functions/tasks.js": file(
      "z",
      `envelope: "celery", input: z.object({ args: z.array(Tree) }), output: Tree`,
      undefined,
      tree,
    ),
    "functions/any_task.js": plain({ envelope: "celery" }),
    "functions/bare.js": file("v", "input: v.string()"),
    "functions/wrapped.js": file(
      "v",
      `http: "POST /w", input: toStandardJsonSchema(v.object({ n: v.number() }))`,
      undefined,
      `import { toStandardJsonSchema } from "@valibot/to-json-schema";`,
    ),
    "functions/é {x}/a~b%.js": plain({ routingKey: ["a.#", "{b}", "c.*"] }),
    "functions/error.js": plain({
      exchange: { name: "h", type: "headers" },
      match: { all: { a: 1 } },
    }),
    "functions/all.js": plain({ exchange: { name: "f", type: "fanout" }, broadcast: true }),
  });
  const { code, stdout, stderr } = await files.run(["asyncapi"]);
  assert.equal(code, 0, stderr);
  assert.match(stderr, /^[^\n]*bare\.js: config\.input gives no JSON Schema[^\n]*\n$/);
  const { asyncapi, channels, components: { messages } } = JSON.parse(stdout);
  assert.deepEqual([asyncapi, channels.tree.bindings.amqp.queue.name], ["3.0.0", "tree"]);
  assert.equal(channels["all--1"].bindings.amqp.exchange.type, "fanout");
  assert.deepEqual(messages["nest--input"].payload.required, ["pattern"]);
  assert.match(channels["nest--reply"].messages.error.$ref, /enveloped-error$/);
  assert.match(channels["tasks--reply"].messages.error.$ref, /celery-enveloped-error$/);
  assert.deepEqual(messages["tasks--input"].payload.items.map(({ type }) => type), [
    "array",
    "object",
    ["object", "null"],
  ]);
  assert.deepEqual(messages["wrapped--input"].payload.properties, { n: { type: "number" } });

  const cwd = await nodeProject(files, "parser");
  files.write("parser/api.json", stdout);
  files.write("parser/main.cjs", PARSE);
  const parsed = JSON.parse(await run("node", ["main.cjs"], { cwd }));
  assert.deepEqual(parsed, { errors: [], twig: ["at", "children"] });
});
