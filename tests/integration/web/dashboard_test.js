import assert from "node:assert/strict";
import { freePort } from "../../support/broker.js";
import { browser } from "../../support/browser.js";
import { source, times } from "../../support/function_source.js";
import { onlyWith } from "../../support/programs.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const MARKUP = "<img src=x id=planted onerror=alert(1)>";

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
    export const config = { input: z.object({ email: z.email() }) };
    export default ({ email }) => "Hello " + email;`,
  [`functions/${MARKUP}.js`]: source("(text) => { console.log(text); throw new Error(text) }", {
    ...{ retry: false, routingKey: MARKUP },
  }),
};

Deno.test("the dashboard, in Chromium", onlyWith("chromium"), async (t) => {
  const env = { WARREN_ADMIN_PORT: `${freePort()}` };
  await using it = await scene(FILES, { command: "dev", env });
  await using chromium = await browser();
  const { host, peer, project } = it;
  const { page } = chromium;
  const link = (await host.logged({ message: /^Dashboard: / })).message.split(" ")[1];
  const { origin, port } = new URL(link);
  const requested = new Set();
  page.on("request", (request) => requested.add(new URL(request.url()).origin));
  const sees = (text, within = page) => within.getByText(text).first().waitFor();
  const button = (name) => page.getByRole("button", { name, exact: true });
  const region = (name) => page.getByRole("region", { name, exact: true });
  const open = (name, tab = "") =>
    page.goto(`${origin}/#/function/${encodeURIComponent(name)}${tab}`);
  const dead = (count) =>
    until(`${count} dead`, async () => await peer.depth("charge.dead") === count);

  await t.step("asks for the token, and takes it from dev's link", async () => {
    await page.goto(origin);
    await page.getByLabel("Token").fill("wrong");
    await page.keyboard.press("Enter");
    await sees("does not accept that token");
    await page.goto(link);
    await region("Functions").waitFor();
    assert.equal(page.url(), `${origin}/#/`);
  });

  await t.step("shows a load error with its line", async () => {
    await sees(/connect is not defined[^]*broken\.js:3/, region("Needs attention"));
    await sees(/SyntaxError.* at functions\/typo\.js:2$/, region("Needs attention"));
  });

  await t.step("finds a failed message, and replays it after the fix", async () => {
    await peer.send(["warren", "order.placed"], { currency: "CHF" });
    await sees("No rate for CHF", region("Needs attention"));
    await page.getByRole("link", { name: "1 dead letter" }).click();
    await sees('{"currency":"CHF"}');
    project.write("functions/charge.js", charge("{ EUR: 1, CHF: 1 }"));
    await host.logged({ message: /\[charge\] Reloaded/ });
    await button("Replay all 1").click();
    await sees("Replayed 1 dead letter.");
    await sees("There are no dead letters.");
    await page.getByRole("link", { name: "Activity" }).click();
    await sees("Charged in CHF", region("Log"));
    await sees(/^ok$/, region("Recent calls"));
    await dead(0);
  });

  await t.step("edits and replays one letter", async () => {
    await times(3, (n) => peer.send("charge", { currency: `X${n}` }));
    await dead(3);
    await open("charge", "/dead");
    await page.getByRole("row", { name: /X0/ }).getByRole("button").click();
    await page.getByLabel("Body").fill('{"currency":"EUR"}');
    await button("Replay with this body").click();
    await host.logged({ message: /Charged in EUR/ });
    await button("Purge all 2").waitFor();
  });

  await t.step("purges what matches, and only once that is confirmed", async () => {
    await page.getByLabel("Search dead letters").fill("x1");
    await page.keyboard.press("Enter");
    await button("Purge all 1").click();
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press("Escape");
    await dead(2);
    await button("Purge all 1").click();
    await button("Delete for good").click();
    await sees("No dead letter matches.");
    assert.deepEqual((await peer.take("charge.dead")).json, { currency: "X2" });
    await dead(0);
  });

  const row = (text) => page.getByRole("row", { name: text });
  const dialog = page.getByRole("dialog");
  /** Opens the list with these letters in it, and no search. */
  const listOf = async (...bodies) => {
    await peer.channel.purgeQueue("charge.dead");
    for (const body of bodies) await peer.send("charge.dead", body);
    await open("charge", "/dead");
    await page.reload();
    await button(`Purge all ${bodies.length}`).waitFor();
  };
  const euros = (count) =>
    Array.from({ length: count }, (_, n) => ({ currency: "EUR", n: `#${n}` }));

  await t.step("keeps a confirmation's choice, and runs it beside another action", async () => {
    await listOf(...euros(4));
    await page.getByLabel("Search dead letters").fill("eur");
    await page.keyboard.press("Enter");
    await button("Purge all 4").click();
    await sees(/matching the search\s*eur/, dialog);
    await page.keyboard.press("Escape");

    const replays = [];
    await page.route("**/dead/replay*", (route) => void replays.push(route));
    const replay = async (n) => {
      await row(`#${n}`).getByRole("checkbox").check();
      await button("Replay 1 selected").click();
    };
    await replay(0);
    await replay(1);
    await row("#2").getByRole("checkbox").check();
    await button("Purge 1 selected").click();
    await until("both requests", () => replays.length === 2);
    await replays[0].continue();
    await row("#0").waitFor({ state: "detached" });
    await sees("Purge 1 selected?", dialog);
    await button("Delete for good").click();
    await sees("Purged 1 dead letter.");
    await replays[1].continue();
    await page.unrouteAll();
    await button("Purge all 1").waitFor();
    assert.equal((await peer.take("charge.dead")).json.n, "#3");
  });

  await t.step("takes a double click, however slow, as one", async () => {
    const posts = [];
    const note = (request) => request.method() === "POST" && posts.push(request.url());
    page.on("request", note);
    const doubleClick = async (target, between) => {
      await target.click();
      await between();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    };
    await listOf(...euros(3));
    await row("#1").getByRole("checkbox").check();
    await doubleClick(button("Replay 1 selected"), () => button("Purge all 2").waitFor());
    await doubleClick(button("Pause on this host"), () => button("Resume on this host").waitFor());
    await button("Resume on this host").click();
    await sees(/^serving$/);
    page.off("request", note);
    assert.deepEqual(posts.map((url) => /(\w+)\?/.exec(url)[1]), ["replay", "pause", "resume"]);
  });

  await t.step("purges one of three identical letters", async () => {
    await listOf("twin", "twin", "twin");
    await row("twin").nth(1).getByRole("checkbox").check();
    await button("Purge 1 selected").click();
    await button("Delete for good").click();
    await button("Purge all 2").waitFor();
    assert.equal(await page.getByRole("checkbox", { checked: true }).count(), 0);
  });

  await t.step("keeps an edit whose replay fails or finds the letter gone", async () => {
    await listOf("before");
    await row("before").getByRole("button").click();
    await page.getByLabel("Body").fill("after");
    await page.route("**/dead/replay*", (route) => route.abort(), { times: 1 });
    await button("Replay with this body").click();
    await sees("The host does not answer", dialog);
    await it.warren("dead", "purge", "charge", "--all");
    await button("Replay with this body").click();
    await sees("1 dead letter had already left the queue", dialog.locator(".bad"));
    await sees("There are no dead letters.");
    assert.equal(await page.getByLabel("Body").inputValue(), "after");
    assert.equal(await page.locator("[role=status] .good").getByText("Replayed").count(), 0);
    await page.keyboard.press("Escape");
  });

  await t.step("keeps the line ends of a letter that is edited", async () => {
    await peer.send("greet.dead", "a,b\r\nbad,1\r\n", { contentType: "text/csv" });
    await open("greet", "/dead");
    await page.getByRole("row", { name: /bad,1/ }).getByRole("button").click();
    await page.getByLabel("Body").fill("a,b\nok,1\n");
    await button("Replay with this body").click();
    await host.logged({ message: /\[greet\].*greet\.dead/ });
    await sees("Replayed 1 dead letter.");
    assert.equal((await peer.take("greet.dead")).text, "a,b\r\nok,1\r\n");
  });

  await t.step("pauses, resumes and tries a function by keyboard alone", async () => {
    const press = async (target) => {
      await until("the focus", async () => {
        await page.keyboard.press("Tab");
        return target.evaluate((element) => element === document.activeElement);
      });
      await page.keyboard.press("Enter");
    };
    await page.goto(`${origin}/#/`);
    await region("Functions").waitFor();
    await page.keyboard.press("/");
    await page.keyboard.type("gre");
    await until("one row", async () => await page.getByRole("rowheader").count() === 1);
    await press(region("Functions").getByRole("link", { name: "greet" }));
    await press(button("Pause on this host"));
    await sees(/^paused$/);
    assert.equal((await peer.channel.checkQueue("greet")).consumerCount, 0);
    await press(button("Resume on this host"));
    await press(page.getByRole("link", { name: "Try it" }));
    await press(button("Call"));
    await sees("Hello ada@example.com", region("Reply"));
  });

  await t.step(
    "shows markup in names, keys, bodies, headers, logs and errors as text",
    async () => {
      const asText = async (within) => {
        await sees(MARKUP, within);
        assert.equal(await page.locator("#planted").count(), 0);
      };
      await peer.send(MARKUP, MARKUP, { headers: { [MARKUP]: MARKUP }, messageId: MARKUP });
      await host.logged({ message: /\[<img.*dead/ });
      await page.goto(`${origin}/#/`);
      await asText(region("Needs attention"));
      await page.goto(`${origin}/#/routing`);
      await page.getByRole("link", { name: MARKUP }).click();
      await asText(region("Log"));
      await asText(region("Recent calls"));
      await open(MARKUP, "/dead");
      await page.getByRole("row", { name: MARKUP }).getByRole("button").click();
      await asText(page.getByRole("dialog").locator("dl"));
      assert.equal(await page.getByLabel("Body").inputValue(), MARKUP);
    },
  );

  await t.step("fits a narrow screen", async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    for (
      const [path, title] of [["", "Functions"], ["function/charge", "Log"], ["routing", "Routing"]]
    ) {
      await page.goto(`${origin}/#/${path}`);
      await region(title).waitFor();
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 360), path);
    }
  });

  await t.step("lets another site read nothing and do nothing, even with the token", async () => {
    const other = await chromium.context.newPage();
    assert.equal((await other.goto(`http://rebound.test:${port}/metrics`)).status(), 403);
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
      ]).then((all) => all.map(({ status }) => status)), [origin, link.split("=")[1]]);
    assert.deepEqual(results, ["rejected", "rejected", "rejected"]);
    assert.equal((await peer.channel.checkQueue("greet")).consumerCount, 1);
    await other.close();
  });

  await t.step("says when the host has gone, and recovers when it is back", async () => {
    await host.stop();
    await sees("The host does not answer", page.getByRole("alert"));
    await it.startHost({ env });
    await sees(/^ready$/);
    assert.equal(await page.getByRole("alert").count(), 0);
  });

  await t.step("has loaded nothing from elsewhere, and raised no error", () => {
    assert.deepEqual([...requested], [origin]);
    chromium.assertClean();
  });
});
