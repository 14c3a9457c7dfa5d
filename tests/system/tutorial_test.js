// Follows docs/tutorial.md from its own code blocks, as a reader would.

import assert from "node:assert/strict";
import { join } from "node:path";
import { quote } from "../../host/cli/scaffold/own_copy.ts";
import { freePort, freshVhost } from "../support/broker.js";
import { startHost } from "../support/host.js";
import { run } from "../support/programs.js";
import { CHECKOUT, environment, project, WARREN } from "../support/project.js";
import { until } from "../support/wait.js";

const PAGE = Deno.readTextFileSync(join(CHECKOUT, "docs/tutorial.md"));

/** The shell functions that stand for the two installed commands. */
const COMMANDS = `deno() { ${quote(Deno.execPath())} "$@"; }
  warren() { deno ${WARREN.map(quote).join(" ")} "$@"; }`;

Deno.test("the tutorial does what it shows", async (t) => {
  await using cleanup = new AsyncDisposableStack();
  const [local, production] = [cleanup.use(await freshVhost()), cleanup.use(await freshVhost())];
  const folder = cleanup.use(await project());
  folder.remove("functions");
  const { url: productionUrl } = await production.addUser();
  const adminPort = await freePort();
  let env = { AMQP_URL: local.url, no_proxy: "*" };
  let host;

  const printed = (text) =>
    until(() => `${text} in:\n${host.output()}`, () => host.output().includes(text));

  async function type(command, expected) {
    const [, serves, args] = /^warren (dev|start)(.*)/.exec(command) ?? [];
    if (serves) {
      const options = { command: serves, args: args.match(/\S+/g) ?? [], env };
      return host = cleanup.use(await startHost(folder, env.AMQP_URL, options));
    }
    const options = { cwd: folder.root, clearEnv: true, env: environment(env) };
    const output = await run("sh", ["-c", `${COMMANDS}\n${command}`], options);
    // Only the time that `deno test` took is left out of the page.
    const lines = output.split("\n").map((line) => line.replace(/ \(\d+m?s\)$/, ""));
    for (const line of expected) assert.ok(lines.includes(line), `${command} printed:\n${output}`);
  }

  const save = (text) => folder.write(/^(?:\/\/|#) (\S+)\n/.exec(text)[1], text);

  /** What a reader does with a code block, by its language. */
  const follow = {
    ts: save,
    sh: save,
    diff(text) {
      const [, file, before, after] = /^--- (.+)\n-(.+)\n\+(.+)\n$/.exec(text);
      folder.write(file, Deno.readTextFileSync(folder.path(file)).replace(before, after));
    },
    async log(text) {
      for (const line of text.trim().split("\n")) await printed(line);
    },
    async console(text) {
      for (const step of text.split(/^\$ /m).slice(1)) {
        const [command, ...expected] = step.trim().split("\n");
        await type(command, expected);
      }
    },
  };

  async function askDashboard(origin, token, path) {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(`${origin}/api/${path}`, { headers });
    assert.equal(response.status, 200);
    return await response.json();
  }

  async function askDevDashboard(path) {
    await printed("Dashboard: ");
    const link = new URL(/Dashboard: (\S+)/.exec(host.output())[1]);
    return await askDashboard(link.origin, /[\w-]+$/.exec(link.hash)[0], path);
  }

  /** What a section tells the reader in words, to do before and after its code blocks. */
  const inWords = {
    "Find it in the dashboard": {
      async after() {
        const { letters } = await askDevDashboard("dead?name=price");
        assert.equal(letters.length, 1);
        const letter = await askDevDashboard(`dead/letter?name=price&id=${letters[0].id}`);
        assert.deepEqual(JSON.parse(letter.body), { item: "coffee", count: 3 });
        assert.match(JSON.stringify(letter), /No price for coffee/);
      },
    },
    "Replay it": {
      after: async () => assert.equal((await askDevDashboard("dead?name=price")).total, 0),
    },
    "Deploy it": {
      async before() {
        assert.equal((await host.signal("SIGINT")).code, 0);
        // From here on, these come from the page's .env.
        env = { ...env, AMQP_URL: undefined, WARREN_ADMIN_PORT: undefined };
      },
      async after() {
        const [, token] = /^WARREN_TOKEN=(.+)/m.exec(PAGE);
        await askDashboard(`http://127.0.0.1:${adminPort}`, token, "overview");
        const { code, stderr } = await folder.run(["call", "price", '{"item":"cake"}'], { env });
        assert.equal(code, 1);
        assert.doesNotMatch(stderr, /No price/);
        await host.logged({ event: "error_reply", message: /No price for cake/ });
        assert.equal((await host.stop()).code, 0);
      },
    },
  };

  const page = PAGE.replace(/^AMQP_URL=.+/m, `AMQP_URL=${productionUrl}`)
    .replaceAll("7070", adminPort);
  for (const section of page.split(/^## /m).slice(1)) {
    const [title] = section.split("\n");
    const passed = await t.step(title, async () => {
      await inWords[title]?.before?.();
      for (const [, language, text] of section.matchAll(/^```(\w*)\n([^]*?)^```$/gm)) {
        await follow[language](text);
      }
      await inWords[title]?.after();
    });
    if (!passed) return;
  }
  assert.deepEqual(Object.keys(inWords).filter((title) => !PAGE.includes(`## ${title}\n`)), []);
});
