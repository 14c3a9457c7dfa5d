import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { CHECKOUT, project } from "../support/project.js";
import { scene } from "../support/scene.js";

const PAGES = [
  ...["README.md", "CONTRIBUTING.md", "CHANGELOG.md"],
  ...[...Deno.readDirSync(join(CHECKOUT, "docs"))].map(({ name }) => `docs/${name}`),
].filter((page) => page.endsWith(".md"));

const read = (page) => Deno.readTextFileSync(join(CHECKOUT, page));

function blocks(page, language) {
  const fences = read(page).matchAll(/^```(\w*)\n([^]*?)^```$/gm);
  return [...fences].filter((fence) => fence[1] === language).map((fence) => fence[2]);
}

/** The blocks that start with their file's name, in a project that has this checkout's packages. */
function filesIn(page) {
  const named = blocks(page, "ts").map((
    code,
  ) => [/^\/\/ (functions\/\S+)\n/.exec(code)?.[1], code]);
  const { zod, valibot, pg } = JSON.parse(read("deno.json")).imports;
  return {
    ...Object.fromEntries(named.filter(([name]) => name && !name.includes("_test."))),
    "deno.json": { imports: { zod, valibot, pg } },
  };
}

/** Runs each `$ warren` line, and checks the lines below it against its output and the host's log. */
async function follow(page) {
  await using fixture = await scene(filesIn(page));
  const steps = blocks(page, "console").flatMap((block) => block.split(/^\$ /m).slice(1))
    .map((step) => step.trim().split("\n")).filter(([command]) => /\bwarren /.test(command));
  assert.ok(steps.length > 0);
  for (const [command, ...expected] of steps) {
    const words = command.replace(/.*?\bwarren /, "").match(/"[^"]*"|'[^']*'|\S+/g);
    const { code, stdout, stderr } = await fixture.warren(
      ...words.map((word) => word.replace(/^(["'])(.*)\1$/, "$2")),
    );
    assert.equal(code, 0, `${command}: ${stderr}`);
    assert.ok(expected.length > 0, command);
    for (const line of expected) {
      const [, name, message] = /^\[(\S+)\] (.*)/.exec(line) ?? [];
      if (name) await fixture.host.logged({ function: name, message });
      else assert.equal(stdout.trim(), line);
    }
  }
}

Deno.test("the README's function answers as the README says", () => follow("README.md"));

Deno.test("each recipe of the cookbook does what it shows", () => follow("docs/cookbook.md"));

for (const page of PAGES) {
  const files = filesIn(page);
  if (Object.keys(files).length === 1) continue;
  Deno.test(`every function in ${page} loads, with a valid config`, async () => {
    await using folder = await project(files);
    const { code, stdout, stderr } = await folder.run(["check"]);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /^[1-9]\d* functions?, 0 problems/);
  });
}

Deno.test("every link in the manual leads somewhere, and the README lists every page", () => {
  const slug = (heading) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-");
  for (const page of PAGES) {
    for (const [, path, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert.doesNotThrow(() => Deno.statSync(join(CHECKOUT, target)), `${page} links to ${path}`);
      if (!anchor) continue;
      const headings = [...read(target).matchAll(/^#+ (.*)/gm)].map(([, heading]) => slug(heading));
      assert.ok(headings.includes(anchor), `${page} links to ${path}#${anchor}`);
    }
  }
  const unlisted = PAGES.filter((page) =>
    page !== "README.md" && !read("README.md").includes(`(${page})`)
  );
  assert.deepEqual(unlisted, []);
});

Deno.test("the architecture page gives a reason for every dependency", () => {
  const packages = Object.values(JSON.parse(read("deno.json")).imports)
    .flatMap((specifier) => /^npm:(.+?)@\d/.exec(specifier)?.[1] ?? []);
  assert.ok(packages.includes("amqplib"));
  assert.deepEqual(
    packages.filter((name) => !read("docs/architecture.md").includes(`\`${name}\``)),
    [],
  );
});
