// The dashboard's list of dead letters, in Chromium.

import assert from "node:assert/strict";
import { browser } from "../../support/browser.js";
import { CONTROLLED } from "../../support/controls.js";
import { askApi, openTab } from "../../support/dashboard.js";
import { source, times } from "../../support/function_source.js";
import { onlyWith } from "../../support/programs.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/job.js": source("(text, { publish }) => publish('replayed', text)", { body: "text" }),
};

const inChromium = onlyWith("chromium");
const fixture = shared(async (use) => {
  const parts = use(await scene(FILES, { env: CONTROLLED }));
  await parts.peer.channel.assertQueue("replayed");
  return { ...parts, chromium: use(await browser()) };
});

const numbered = (count) => Array.from({ length: count }, (_, n) => `order #${n};`);

/** A tab on a list that has these letters and no others. */
async function listOf(bodies) {
  const parts = await fixture();
  const { peer, chromium, host } = parts;
  // The host's purge waits for its turn, while the last test's tab may still hold some letters.
  const { at } = await askApi(host, "dead?name=job");
  await askApi(host, "dead/purge?name=job", { listed: { at } });
  await peer.channel.purgeQueue("replayed");
  await Promise.all(bodies.map((body) => peer.send("job.dead", body)));
  const tab = await openTab(chromium, host, "function/job/dead");
  await tab.button(`Purge all ${bodies.length}`).waitFor();
  return { ...parts, ...tab, tick: (text) => tab.row(text).getByRole("checkbox").check() };
}

Deno.test("an edited letter is replayed, with its line ends", inChromium, async () => {
  await using tab = await listOf(["other", "a,b\r\nbad,1\r\n"]);
  await tab.row(/bad,1/).getByRole("button").click();
  await tab.page.getByLabel("Body").fill("a,b\nok,1\n");
  await tab.button("Replay with this body").click();
  await tab.button("Purge all 1").waitFor();
  assert.equal((await tab.peer.take("replayed")).text, "a,b\r\nok,1\r\n");
});

Deno.test("what a search matches is purged only once that is confirmed", inChromium, async () => {
  await using tab = await listOf(numbered(2));
  const { peer, page, sees, button, dialog } = tab;
  await page.getByLabel("Search dead letters").fill("ORDER #0");
  await page.keyboard.press("Enter");
  await button("Purge all 1").click();
  await sees(/matching the search\s*ORDER #0/, dialog);
  await page.keyboard.press("Escape");
  assert.equal(await peer.depth("job.dead"), 2);
  await button("Purge all 1").click();
  await button("Delete for good").click();
  await sees("No dead letter matches.");
  assert.equal((await peer.take("job.dead")).text, "order #1;");
  assert.equal(await peer.depth("job.dead"), 0);
});

Deno.test("a confirmation keeps its choice while other actions end", inChromium, async () => {
  await using tab = await listOf(numbered(4));
  const { peer, page, sees, button, row, tick, dialog } = tab;
  const replays = [];
  await page.route("**/dead/replay*", (route) => void replays.push(route));
  for (const text of ["#0", "#1"]) {
    await tick(text);
    await button("Replay 1 selected").click();
  }
  await tick("#2");
  await button("Purge 1 selected").click();
  await until("both requests", () => replays.length === 2);
  await replays[0].continue();
  await row("#0").waitFor({ state: "detached" });
  await sees("Purge 1 selected?", dialog);
  await button("Delete for good").click();
  await sees("Purged 1 dead letter.");
  await replays[1].continue();
  await button("Purge all 1").waitFor();
  assert.equal((await peer.take("job.dead")).text, "order #3;");
  for (const _ of replays) await peer.take("replayed");
});

Deno.test("a double click, however slow, counts as one", inChromium, async () => {
  await using tab = await listOf(numbered(3));
  const { peer, page, sees, button, tick } = tab;
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
  const doubleClick = async (name, thenShown) => {
    await button(name).click();
    await button(thenShown).waitFor();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  };
  await tick("#1");
  await doubleClick("Replay 1 selected", "Purge all 2");
  await peer.take("replayed");
  await doubleClick("Pause on all hosts", "Resume on all hosts");
  await button("Resume on all hosts").click();
  await sees(/^serving$/);
  assert.deepEqual(posts.map((url) => /(\w+)\?/.exec(url)[1]), ["replay", "pause", "resume"]);
});

Deno.test("one of three identical letters is purged", inChromium, async () => {
  await using tab = await listOf(["twin", "twin", "twin"]);
  await tab.row("twin").nth(1).getByRole("checkbox").check();
  await tab.button("Purge 1 selected").click();
  await tab.button("Delete for good").click();
  await tab.button("Purge all 2").waitFor();
  assert.equal(await tab.page.getByRole("checkbox", { checked: true }).count(), 0);
});

Deno.test(
  "an edit is kept when its replay fails or finds the letter gone",
  inChromium,
  async () => {
    await using tab = await listOf(["before"]);
    const { peer, page, sees, button, row, dialog } = tab;
    await row("before").getByRole("button").click();
    await page.getByLabel("Body").fill("after");
    await page.route("**/dead/replay*", (route) => route.abort(), { times: 1 });
    await button("Replay with this body").click();
    await sees("The host does not answer", dialog);
    await peer.take("job.dead");
    await button("Replay with this body").click();
    await sees("1 dead letter had already left the queue", dialog.locator(".bad"));
    await sees("There are no dead letters.");
    assert.equal(await page.getByLabel("Body").inputValue(), "after");
    assert.equal(await page.locator("[role=status] .good").getByText("Replayed").count(), 0);
  },
);

Deno.test("ticks outlast a turn of the page", inChromium, async () => {
  await using tab = await listOf(numbered(60));
  const { peer, button, row, tick } = tab;
  await tick("#3;");
  await button("Newer").click();
  await tick("#55;");
  await button("Older").click();
  assert.ok(await row("#3;").getByRole("checkbox").isChecked());
  await button("Replay 2 selected").click();
  const replayed = await times(2, () => peer.take("replayed"));
  assert.deepEqual(replayed.map(({ text }) => text).sort(), ["order #3;", "order #55;"]);
});

Deno.test("a page that no longer exists gives way to the last one", inChromium, async () => {
  await using tab = await listOf(numbered(105));
  const { peer, sees, button } = tab;
  await button("Newer").click();
  await sees("51 to 100 of 105");
  await button("Newer").click();
  await sees("101 to 105 of 105");
  await times(12, () => peer.take("job.dead"));
  await button("Refresh").click();
  await sees("51 to 93 of 93");
  await button("Older").click();
  await sees("1 to 50 of 93");
});
