// The dashboard of one host, in Chromium.

import assert from "node:assert/strict";
import { freePort } from "../../support/broker.js";
import { browser } from "../../support/browser.js";
import { CONTROLLED, tell } from "../../support/controls.js";
import { askApi, openTab } from "../../support/dashboard.js";
import { source, times } from "../../support/function_source.js";
import { onlyWith } from "../../support/programs.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const MARKUP = "<img src=x id=planted onerror=alert(1)>";
const LONG = "com.example.warehouse.inventory.stock.events";

const CHARGE = `({ currency }, { log }) => {
  if (!RATES[currency]) throw new Error("No rate for " + currency);
  log.info("Charged in " + currency);
}`;
const charge = (rates) =>
  source(CHARGE, { retry: false, routingKey: "order.*" }, `const RATES = ${rates};`);

const FILES = {
  "deno.json": { imports: { zod: "npm:zod@4.6.7" } },
  "functions/charge.js": charge("{ EUR: 1 }"),
  "functions/broken.js": "// A comment\n\nconnect();",
  "functions/typo.js": "\nexport default (",
  "functions/greet.js": `import { z } from "zod";
    export const config = { input: z.object({ email: z.email(), sku: z.string().regex(/^[A-Z]{3}-\\d+$/) }) };
    export default ({ email }) => "Hello " + email;`,
  "functions/parse.js": `import { z } from "zod";
    export const config = { retry: false };
    export default (input) => z.object({ to: z.object({ email: z.email() }) }).parse(input);`,
  "functions/outage.js": source("() => { throw new Error('Mail is down') }", {
    breaker: { after: 2, wait: "1m" },
  }),
  "functions/chatty.js": source(
    `({ lines, say, fail }, { log }) => {
      for (let n = 0; n < lines; n++) log.info(say + " " + n);
      if (fail) throw new Error("Out of stock");
    }`,
    { retry: false },
  ),
  [`functions/${MARKUP}.js`]: source("(text) => { console.log(text); throw new Error(text) }", {
    retry: false,
    routingKey: MARKUP,
  }),
  [`functions/${LONG}.v1.js`]: source("() => {}", { routingKey: `${LONG}.v1` }),
  [`functions/${LONG}.v2.js`]: source("() => {}", { routingKey: [`${LONG}.v2`, "order.#"] }),
  "functions/all.js": source("() => {}", { exchange: "docs", match: { all: { a: 1, b: "x" } } }),
  "functions/any.js": source("() => {}", { exchange: "docs", match: { any: { a: 1, b: "x" } } }),
  "functions/untyped.js": source("() => {}", { exchange: "amq.fanout" }),
};

const inChromium = onlyWith("chromium");
const chromium = shared(async (use) => use(await browser()));
const shop = shared(async (use) => use(await scene(FILES, { command: "dev", env: CONTROLLED })));

/** A tab on the shared host, with the parts of its scene. */
async function visit(path) {
  const parts = await shop();
  return { ...parts, ...await openTab(await chromium(), parts.host, path) };
}

Deno.test("the dashboard refuses each wrong token, and signs out", inChromium, async () => {
  await using tab = await visit(null);
  const { host, page, origin, sees, button, region } = tab;
  const enter = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("wrong");
  await sees(/does not accept that token\.$/);
  await enter("also wrong");
  await sees("does not accept that token. (try 2)");
  assert.equal(await page.getByLabel("Token").inputValue(), "");
  await enter(CONTROLLED.WARREN_TOKEN);
  await button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);

  await page.goto((await host.logged({ message: /^Dashboard: / })).message.split(" ")[1]);
  await region("Functions").waitFor();
  assert.equal(page.url(), `${origin}/#/`);
});

Deno.test("the overview shows a load error with its line", inChromium, async () => {
  await using tab = await visit();
  await tab.sees(/connect is not defined[^]*broken\.js:3/, tab.region("Needs attention"));
  await tab.sees(/SyntaxError.* at functions\/typo\.js:2$/, tab.region("Needs attention"));
});

Deno.test("the overview names the line that blocks every edit", inChromium, async () => {
  await using own = await scene({}, { env: CONTROLLED });
  await using tab = await openTab(await chromium(), own.host);
  const attention = tab.region("Needs attention");
  own.project.write("deno.json", '{\n"imports": {\n"a" }}');
  await tab.sees(/^deno\.json:3: this is not valid JSON/, attention);
  own.project.write("deno.json", "{}");
  own.project.write("functions/.env", "A=1\nsk_secret_value");
  await tab.sees(/^functions\/\.env:2: this line is not NAME=value$/, attention);
  own.project.write("functions/.env", "A=1");
  await attention.waitFor({ state: "detached" });
});

Deno.test("Needs attention gives every trouble of a function, legibly", inChromium, async () => {
  const { host, peer } = await shop();
  await peer.send("parse", { to: { email: "nobody" } });
  await host.logged({ message: /\[parse\] Moved/ });
  await tell(host, "pause", "parse");
  await times(2, () => peer.send("parse"));
  await using tab = await visit();
  const alert = tab.region("Needs attention").getByRole("article").filter({
    has: tab.link("parse"),
  });
  await tab.sees("failed: to.email: Invalid email address", alert);
  await tab.sees("Paused, with 2 messages waiting", alert);
});

Deno.test("a tripped breaker needs attention", inChromium, async () => {
  await using tab = await visit();
  await times(3, () => tab.peer.send("outage"));
  await tab.sees(/^tripped$/, tab.row(/^outage/));
  await tab.sees(/^outage\s*Its breaker has tripped/, tab.region("Needs attention"));
});

Deno.test("a silent broker is named as the cause of the dashes", inChromium, async () => {
  await using own = await scene({ "functions/job.js": source("() => {}") }, { start: false });
  await using network = await proxy(own.vhost);
  const host = await own.startHost({ url: network.url, env: CONTROLLED });
  await using tab = await openTab(await chromium(), host);
  const header = tab.page.getByRole("banner");
  await tab.sees(/^ready$/, header);
  network.freeze();
  await tab.sees("broker silent", header);
  await tab.sees(/The broker does not answer.*shown as –/, tab.page.getByRole("alert"));
  network.thaw();
  await tab.sees(/^ready$/, header);
});

Deno.test("a failed message is found, and replayed after the fix", inChromium, async () => {
  await using tab = await visit();
  const { host, peer, project, page, sees, button, region } = tab;
  await peer.send(["warren", "order.placed"], { currency: "CHF" });
  const alert = region("Needs attention").getByRole("article").filter({
    hasText: "No rate for CHF",
  });
  await alert.getByRole("link", { name: "1 dead letter" }).click();
  await sees('{"currency":"CHF"}');
  project.write("functions/charge.js", charge("{ EUR: 1, CHF: 1 }"));
  await host.logged({ message: /\[charge\] Reloaded/ });
  await button("Replay all 1").click();
  await sees("Replayed 1 dead letter.");
  await sees("There are no dead letters.");
  await page.getByRole("link", { name: "Activity" }).click();
  await sees("Charged in CHF", region("Log"));
  await sees(/^ok$/, region("Recent calls"));
});

Deno.test("a failure's log lines outlast the others, and can be found", inChromium, async () => {
  const { peer } = await shop();
  await peer.call("chatty", { lines: 1, say: "before" });
  await peer.call("chatty", { lines: 2, say: "reserving", fail: true });
  await peer.call("chatty", { lines: 1100, say: "routine" });
  await using tab = await visit("function/chatty");
  const { page, sees, region, row, dialog } = tab;
  const lines = region("Log lines");
  const count = (text) => lines.getByText(text).count();
  await sees("routine 1099", lines);
  assert.deepEqual([await count("before 0"), await count(/reserving \d/)], [0, 2]);

  await page.getByLabel("Search the log").fill("ROUTINE 50");
  await sees("routine 500", lines);
  assert.equal(await count("routine 1099"), 0);
  await page.getByLabel("Search the log").fill("");
  await page.getByLabel("Lowest level").selectOption("error");
  await sees("Out of stock", lines);
  await until("only the error", async () => await count(/routine|reserving \d/) === 0);

  await row(/Out of stock/, region("Recent calls")).getByRole("button").click();
  await sees("reserving 1", dialog);
  assert.equal(await dialog.getByText("routine").count(), 0);
});

Deno.test("the log stands still while someone reads it", inChromium, async () => {
  const { peer } = await shop();
  await peer.call("chatty", { lines: 200, say: "early" });
  await using tab = await visit("function/chatty");
  const lines = tab.region("Log lines");
  await tab.sees("early 199", lines);
  await lines.evaluate((box) => box.scrollTo(0, 100));
  await tab.button("Follow").waitFor();
  const look = () => lines.evaluate((box) => [box.scrollTop, box.textContent]);
  const before = await look();
  await peer.call("chatty", { lines: 200, say: "late" });
  await tab.page.waitForResponse(async (response) => /late 199/.test(await response.text()));
  await tab.page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual(await look(), before);
  await tab.button("Follow").click();
  await tab.sees("late 199", lines);
});

Deno.test("routing shows whole names, true types, and who is reached", inChromium, async () => {
  await using tab = await visit("routing");
  const { page, sees } = tab;
  const routeTo = (name) => page.getByRole("listitem").filter({ has: tab.link(name) });
  for (const name of [`${LONG}.v1`, `${LONG}.v2`]) {
    await routeTo(name).getByText(name, { exact: true }).nth(2).waitFor();
  }
  await sees("all of: a=1 and b=x", routeTo("all"));
  await sees("any of: a=1 or b=x", routeTo("any"));
  await sees(/^amq\.fanout\s*fanout exchange$/);
  await sees(/^warren\s*topic exchange$/);

  const reaches = async (exchange, label, text, expected) => {
    await page.getByLabel("Exchange", { exact: true }).fill(exchange);
    await page.getByLabel(label).fill(text);
    const marked = page.getByRole("link", { name: /, reached$/ }).locator("b");
    await until(
      `${text} to reach ${expected}`,
      async () => `${await marked.allTextContents()}` === `${expected}`,
    );
  };
  await reaches("warren", "Routing key", "order.placed", ["charge", `${LONG}.v2`]);
  await sees("Reaches 2 functions");
  await reaches("warren", "Routing key", "order.placed.eu", [`${LONG}.v2`]);
  await reaches("amq.fanout", "Routing key", "anything", ["untyped"]);
  await reaches("docs", "Headers", "a=1", ["any"]);
  await reaches("docs", "Headers", "a=1, b=x", ["all", "any"]);
  await reaches("", "Routing key", "charge", ["charge"]);
  await reaches("warren", "Routing key", "nothing", []);
  await sees("Reaches no function");
});

Deno.test("Try it shows an error as one, and Back keeps what was typed", inChromium, async () => {
  await using tab = await visit();
  const { page, sees, button, link, region } = tab;
  await page.getByLabel("Filter functions").fill("gre");
  await link("greet").last().click();
  await link("Try it").click();
  await page.getByLabel("Body").fill('{"email":"nobody"}');
  await button("Call").click();
  await sees("The call failed: bad_input.", page.locator("[role=status] .bad"));
  assert.equal(await page.getByText("Answered").count(), 0);

  await link("Routing").click();
  await region("Routing").waitFor();
  await page.goBack();
  assert.equal(await page.getByLabel("Body").inputValue(), '{"email":"nobody"}');
  await button("Reset").click();
  await button("Call").click();
  await sees("Hello ada@example.com", region("Reply"));
  await page.goBack();
  await page.goBack();
  assert.equal(await page.getByLabel("Filter functions").inputValue(), "gre");
});

Deno.test("a function is paused, resumed and tried by keyboard alone", inChromium, async () => {
  await using tab = await visit();
  const { peer, page, sees, button, link, region } = tab;
  const press = async (target) => {
    await until("the focus", async () => {
      await page.keyboard.press("Tab");
      return target.evaluate((element) => element === document.activeElement);
    });
    await page.keyboard.press("Enter");
  };
  await region("Functions").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("gre");
  await until(
    "one row",
    async () => await region("Functions").getByRole("rowheader").count() === 1,
  );
  await press(link("greet").last());
  await press(button("Pause on all hosts"));
  await sees(/^paused$/);
  assert.equal((await peer.channel.checkQueue("greet")).consumerCount, 0);
  await press(button("Resume on all hosts"));
  await press(link("Try it"));
  await press(button("Call"));
  await sees("Hello ada@example.com", region("Reply"));
});

Deno.test("markup in names, keys, bodies, headers and logs stays text", inChromium, async () => {
  await using tab = await visit();
  const { host, peer, page, sees, go, region, row, dialog } = tab;
  const asText = async (within) => {
    await sees(MARKUP, within);
    assert.equal(await page.locator("#planted").count(), 0);
  };
  await peer.send(MARKUP, MARKUP, { headers: { [MARKUP]: MARKUP }, messageId: MARKUP });
  await host.logged({ message: /\[<img.*dead/ });
  await asText(region("Needs attention"));
  await go(`trace/${encodeURIComponent(MARKUP)}`);
  await asText(region("Trace").getByRole("table"));
  await go("routing");
  await tab.link(MARKUP).click();
  await asText(region("Log"));
  await asText(region("Recent calls"));
  await go(`function/${encodeURIComponent(MARKUP)}/dead`);
  await row(MARKUP, region("Dead letters")).getByRole("button").click();
  await asText(dialog.locator("dl"));
  assert.equal(await page.getByLabel("Body").inputValue(), MARKUP);
});

Deno.test("the dashboard fits a narrow screen", inChromium, async () => {
  await using tab = await visit();
  await tab.page.setViewportSize({ width: 360, height: 700 });
  const pages = { "": "Last 2 min", "function/charge": "Recent calls", routing: "topic exchange" };
  for (const [path, text] of Object.entries(pages)) {
    await tab.go(path);
    await tab.page.getByText(text).first().waitFor({ state: "attached" });
    assert.ok(await tab.page.evaluate(() => document.documentElement.scrollWidth <= 360), path);
  }
});

Deno.test(
  "another site reads nothing and does nothing, even with the token",
  inChromium,
  async () => {
    const { host } = await shop();
    const origin = await host.admin();
    await using other = await (await chromium()).context.newPage();
    const rebound = `http://rebound.test:${new URL(origin).port}/metrics`;
    assert.equal((await other.goto(rebound)).status(), 403);
    await using site = Deno.serve(
      { hostname: "127.0.0.1", port: 0, onListen() {} },
      () => new Response("Another site"),
    );
    await other.goto(`http://127.0.0.1:${site.addr.port}`);
    const results = await other.evaluate(([origin, token]) =>
      Promise.allSettled([
        fetch(`${origin}/metrics`),
        fetch(`${origin}/api/pause?name=greet`, { method: "POST", mode: "no-cors" }),
        fetch(`${origin}/api/pause?name=greet`, {
          method: "POST",
          headers: { authorization: `Bearer ${token}` },
        }),
      ]).then((all) => all.map(({ status }) => status)), [origin, CONTROLLED.WARREN_TOKEN]);
    assert.deepEqual(results, ["rejected", "rejected", "rejected"]);
    const { functions } = await askApi(host, "overview");
    assert.equal(functions.find(({ name }) => name === "greet").state, "serving");
  },
);

Deno.test("the dashboard says when its host has gone, and recovers", inChromium, async () => {
  const env = { ...CONTROLLED, WARREN_ADMIN_PORT: `${freePort()}` };
  await using own = await scene({}, { env });
  await using tab = await openTab(await chromium(), own.host);
  await tab.region("Functions").waitFor();
  await own.host.stop();
  await tab.sees("The host does not answer", tab.page.getByRole("alert"));
  await own.startHost({ env });
  await tab.sees(/^ready$/, tab.page.getByRole("banner"));
  assert.equal(await tab.page.getByRole("alert").count(), 0);
});
