import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { CHECKOUT } from "../support/project.js";

const HOST = join(CHECKOUT, "host");

const SHARED = ["api", "async", "message", "config", "ipc", "log"];
const BELOW_DISPATCH = ["broker", "workers", "store", "workflow", ...SHARED];

/** What each part of host/ may import, besides itself. */
const ALLOWED = {
  "api": [],
  "async": [],
  "message": ["api"],
  "config": ["message", "api"],
  "ipc": ["message", "api"],
  "log": ["message", "api"],
  "runtime": SHARED,
  "broker": SHARED,
  "workers": SHARED,
  "store": SHARED,
  "workflow": ["store", ...SHARED],
  "client": ["broker", ...SHARED],
  "testing": ["runtime", "web", "client", "registry", "endpoint", "dispatch", ...BELOW_DISPATCH],
  "dispatch": BELOW_DISPATCH,
  "endpoint": ["dispatch", ...BELOW_DISPATCH],
  "registry": ["endpoint", "dispatch", ...BELOW_DISPATCH],
  "fleet": ["registry", "endpoint", "dispatch", ...BELOW_DISPATCH],
  "web": ["fleet", "registry", "endpoint", "dispatch", ...BELOW_DISPATCH],
  "cli": ["web", "fleet", "client", "registry", "dispatch", ...BELOW_DISPATCH],
  "main.ts": ["cli", ...SHARED],
  "mod.ts": ["api"],
};

const partOf = (file) => file.split("/")[0];

/** Each source file's code without its comments, and what it imports. */
const sources = new Map(
  readdirSync(HOST, { recursive: true }).filter((file) => /\.tsx?$/.test(file)).map((file) => {
    const code = Deno.readTextFileSync(join(HOST, file)).replace(/^\s*(\/\/|\/?\*).*$/gm, "");
    const pattern =
      /^(?:import|export)( type)?\b[^;"]*?\bfrom "(.+?)"|(?:^import |\bimport\()"(.+?)"/gm;
    const imports = [...code.matchAll(pattern)].map(([whole, typeOnly, from, bare]) => {
      const name = from ?? bare;
      const local = name.startsWith(".") && relative(HOST, join(HOST, dirname(file), name));
      return { name, local, typeOnly, isDynamic: whole.startsWith("import(") };
    });
    return [file, { code, imports }];
  }),
);

const edges = [...sources].flatMap(([file, { imports }]) => imports.map((to) => ({ file, ...to })));
const show = (list) => list.map(({ file, name }) => `${file} imports ${name}`);

Deno.test("imports point one way", () => {
  const parts = new Set([...sources.keys()].map(partOf));
  assert.deepEqual([...parts].filter((part) => !ALLOWED[part]), []);
  const crossing = edges.filter(({ file, local }) =>
    local && local !== "../deno.json" && partOf(local) !== partOf(file)
  );
  assert.ok(crossing.some(({ file, local }) => file === "main.ts" && local === "cli/dev.ts"));
  const wrong = crossing.filter(({ file, local }) =>
    !ALLOWED[partOf(file)].includes(partOf(local))
  );
  assert.deepEqual(show(wrong), []);
});

Deno.test("no file imports itself through others, even for a type", () => {
  const cleared = new Set();
  const visit = (file, path) => {
    assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" imports "));
    if (cleared.has(file)) return;
    for (const { local } of sources.get(file)?.imports ?? []) {
      if (local) visit(local, [...path, file]);
    }
    cleared.add(file);
  };
  for (const file of sources.keys()) visit(file, []);
  assert.ok(cleared.has("dispatch/settle.ts"));
});

Deno.test("only broker/ imports amqplib", () => {
  const users = edges.filter(({ name }) => /^(npm:)?amqplib/.test(name));
  assert.deepEqual([...new Set(users.map(({ file }) => partOf(file)))], ["broker"]);
});

/** The files that `entries` load through the imports that `isFollowed`, and their packages. */
function reachedFrom(entries, isFollowed = () => true) {
  const loaded = new Set(entries);
  const from = (file) =>
    edges.filter((edge) => edge.file === file && !edge.typeOnly && isFollowed(edge));
  for (const file of loaded) for (const { local } of from(file)) if (local) loaded.add(local);
  const outside = [...loaded].flatMap(from).filter(({ local }) => !local);
  return { loaded, packages: outside.filter(({ name }) => !name.startsWith("node:")) };
}

Deno.test("a worker and the module warren load no package", () => {
  const { loaded, packages } = reachedFrom(["runtime/main.ts", "mod.ts"]);
  assert.ok(loaded.has("message/body/decode.ts"));
  assert.deepEqual(show(packages), []);
});

Deno.test("warren/testing loads no driver of a broker or a store, and a host only on demand", () => {
  const atOnce = ({ isDynamic }) => !isDynamic;
  assert.ok(!reachedFrom(["testing/mod.ts"], atOnce).loaded.has("dispatch/dispatch.ts"));
  const { loaded, packages } = reachedFrom(["testing/mod.ts", "testing/host.ts"], atOnce);
  assert.ok(loaded.has("dispatch/dispatch.ts"));
  assert.deepEqual(show(packages.filter(({ name }) => /^(amqplib|pg|@redis)/.test(name))), []);
});

Deno.test("what warren/client needs runs on Node, so it uses no Deno global", () => {
  const users = [...sources].filter(([, { code }]) => /\bDeno\b[.[?]/.test(code)).map(([file]) =>
    file
  );
  assert.ok(users.includes("main.ts"));
  const onNode = ["client", ...ALLOWED.client];
  assert.deepEqual(users.filter((file) => onNode.includes(partOf(file))), []);
});
