// The dashboard of two hosts, in Chromium.

import assert from "node:assert/strict";
import { browser } from "../../support/browser.js";
import { consumersOf, CONTROLLED } from "../../support/controls.js";
import { askApi, openTab } from "../../support/dashboard.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { onlyWith } from "../../support/programs.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const COMMON = {
  "functions/job.js": source("(text, { publish }) => publish('replayed', text)"),
  "functions/later.js": source("() => { throw new Error('Not yet') }", { retry: { delay: "10m" } }),
};

const price = (edition) => source(`(_, { log }) => log.info("Priced by the ${edition} code")`);

/** The hosts have folders of their own, as in the middle of a deploy. */
const FIRST = {
  ...COMMON,
  "functions/price.js": price("old"),
  "functions/order.js": source(`async (order, { call, publish }) => {
    await call("stock", order);
    publish("mail", order);
  }`),
  "functions/audit.js": source("() => {}"),
  "functions/ledger.js": source("() => {}"),
};
const SECOND = {
  ...COMMON,
  "functions/price.js": price("new"),
  "functions/audit.js": "connect();",
  "functions/stock.js": source("(order, { publish }) => publish('ledger', order)"),
  "functions/mail.js": source("() => { throw new Error('at smtp://app:hunter2@mail') }", {
    retry: false,
  }),
};

const inChromium = onlyWith("chromium");
const chromium = shared(async (use) => use(await browser()));
const twoHosts = shared(async (use) => {
  const parts = use(await scene(FIRST, { env: CONTROLLED }));
  const second = use(
    await startHost(use(await project(SECOND)), parts.vhost.url, { env: CONTROLLED }),
  );
  const hosts = [parts.host, second];
  const names = await until("the hosts to meet", async () => {
    const views = await Promise.all(hosts.map((host) => askApi(host, "overview")));
    return views.every(({ hosts }) => hosts.length === 2) && views.map(({ name }) => name);
  });
  await parts.peer.channel.assertQueue("replayed");
  return { ...parts, hosts, names };
});

const tabOn = async (host, path) => await openTab(await chromium(), host, path);

Deno.test("either host's overview shows both, and where they differ", inChromium, async () => {
  const { hosts, names } = await twoHosts();
  for (const host of hosts) {
    await using tab = await tabOn(host);
    const { sees, region, row } = tab;
    for (const name of names) {
      await sees(/ready\s*\d+\.\d+\.\d+\s*\d+ (s|min)/, row(name, region("Hosts")));
    }
    await sees(/serving ×1/, row(/^audit/));
    await sees(/broken ×1/, row(/^audit/));
    await sees(/^serving$/, row(/^stock/));
    const alerts = region("Needs attention").getByRole("article");
    await sees(`Did not load on ${names[1]}`, alerts.filter({ has: tab.link("audit") }));
    const mixed = alerts.filter({ hasText: "Hosts run different code" });
    assert.deepEqual(await mixed.getByRole("link").allTextContents(), ["price"]);
  }
});

Deno.test("a function's page has the rates, calls and log of both hosts", inChromium, async () => {
  const { peer, hosts, names } = await twoHosts();
  await until("both hosts to have run it", async () => {
    await times(4, () => peer.call("price"));
    return hosts.every((host) => host.find({ message: /^Priced/ }).length > 0);
  });
  await using tab = await tabOn(hosts[0], "function/price");
  const { sees, region, row } = tab;
  for (const name of names) {
    await sees(/^(?!0\/s)[\d.]+\/s$/, row(name, region("Hosts")));
    await sees(name.slice(0, -8), region("Recent calls"));
  }
  await sees("Priced by the old code", region("Log"));
  await sees("Priced by the new code", region("Log"));
  const { instances, lastMinute } = (await askApi(hosts[1], "overview")).functions
    .find(({ name }) => name === "price");
  assert.equal(lastMinute.rate, instances[0].lastMinute.rate + instances[1].lastMinute.rate);
});

Deno.test("messages that wait for a retry are counted as delayed", inChromium, async () => {
  const { peer, hosts } = await twoHosts();
  await times(7, () => peer.send("later"));
  await using tab = await tabOn(hosts[1]);
  await tab.sees(/^Delayed\s*7\s*retries/);
  await until("the metric", async () => {
    const metrics = await (await fetch(`${await hosts[0].admin()}/metrics`)).text();
    // A function that only the other host has is no part of this one's metrics.
    assert.doesNotMatch(metrics, /function="stock"/);
    return /^warren_delayed_messages 7$/m.test(metrics);
  });
});

Deno.test("a pause on one dashboard holds on both hosts", inChromium, async () => {
  const { peer, hosts } = await twoHosts();
  await consumersOf(peer, "job", 2);
  await using one = await tabOn(hosts[0], "function/job");
  await using other = await tabOn(hosts[1], "function/job");
  await one.button("Pause on all hosts").click();
  await consumersOf(peer, "job", 0);
  await times(5, (n) => peer.send("job", `${n}`));
  await other.sees("Paused, with 5 messages waiting");
  await other.button("Resume on all hosts").click();
  await consumersOf(peer, "job", 2);
  await one.button("Pause on all hosts").waitFor();
  await times(5, () => peer.take("replayed"));
});

Deno.test("one order is followed across the hosts by any of its ids", inChromium, async () => {
  const { peer, hosts } = await twoHosts();
  await peer.call("order", {}, { messageId: "order-6" });
  await peer.call("order", {}, { messageId: "order-7", correlationId: "basket-7" });
  const { calls } = await until("the whole trace", async () => {
    const trace = await askApi(hosts[0], "trace?id=order-7");
    return trace.calls.length === 4 && trace;
  });
  await using tab = await tabOn(hosts[0], "trace");
  const { page, sees, row, dialog } = tab;
  const search = async (id, tree) => {
    await page.getByLabel("Id").fill(id);
    await page.keyboard.press("Enter");
    await page.waitForURL(new RegExp(`${id}$`));
    const rows = page.getByRole("rowheader");
    await until(`the tree of ${id}`, async () => `${await rows.allTextContents()}` === `${tree}`);
  };
  await search(calls[1].messageId, ["stock", "└─ ledger"]);
  for (const id of ["order-7", "basket-7", calls[0].traceId]) {
    await search("unknown", []);
    await search(id, ["order", "└─ stock", "   └─ ledger", "└─ mail"]);
  }
  await sees(/^[\d.]+ m?s$/, row(/stock/));
  await sees("dead letter", row(/mail/));
  await row(/mail/).getByRole("button").click();
  await sees("Moved a message to mail.dead", dialog);
  await sees("smtp://app:***@mail", dialog);
  assert.doesNotMatch(await page.content(), /hunter2/);
});

Deno.test("a dashboard acts on a function that only the other host has", inChromium, async () => {
  const { peer, hosts } = await twoHosts();
  await peer.send("stock.dead", "stuck");
  await using tab = await tabOn(hosts[0], "function/stock/dead");
  await tab.button("Replay all 1").click();
  await tab.sees("Replayed 1 dead letter.");
  await tab.link("Try it").click();
  await tab.button("Call").click();
  await tab.sees("Answered.");
});

Deno.test("two people list, replay and purge at once", inChromium, async () => {
  const { peer, hosts } = await twoHosts();
  await times(120, (n) => peer.send("job.dead", `${n % 2 ? "odd" : "even"} ${n}`));
  await using one = await tabOn(hosts[0], "function/job/dead");
  await using other = await tabOn(hosts[1], "function/job/dead");
  await one.page.getByLabel("Search dead letters").fill("odd");
  await one.page.keyboard.press("Enter");
  await other.button("Purge all 120").click();
  await one.button("Replay all 60").waitFor();
  // A letter that arrives after both have chosen belongs to neither choice.
  await peer.send("job.dead", "odd and late");
  await Promise.all([one.button("Replay all 60").click(), other.button("Delete for good").click()]);

  const countOn = async ({ page }) => {
    const outcome = page.getByRole("status").filter({ hasText: /dead letters/ });
    return Number(/^(?:Replayed|Purged) (\d+)/.exec(await outcome.textContent())?.[1] ?? 0);
  };
  const [replayed, purged] = await Promise.all([countOn(one), countOn(other)]);
  assert.equal(replayed + purged, 120);
  const ran = await times(replayed, () => peer.take("replayed"));
  assert.equal(
    new Set(ran.map(({ text }) => text).filter((text) => /^odd \d/.test(text))).size,
    replayed,
  );
  for (const tab of [one, other]) await tab.button("Purge all 1").waitFor();
  assert.equal((await peer.take("job.dead")).text, "odd and late");
  assert.equal(await peer.depth("replayed"), 0);
});

Deno.test("a host that falls silent is named, and then shown as gone", inChromium, async () => {
  await using fixture = await twoHosts.take();
  const { hosts, names } = fixture;
  await using overview = await tabOn(hosts[0]);
  await using log = await tabOn(hosts[0], "function/price");
  const hostRow = overview.row(names[1], overview.region("Hosts"));
  await overview.sees("ready", hostRow);
  await log.region("Log").waitFor();
  hosts[1].signal("SIGSTOP");
  await Promise.all([
    overview.sees("no answer", hostRow),
    overview.sees("Does not answer", overview.region("Needs attention")),
    log.sees(`Without ${names[1]}`, log.region("Log")),
    log.sees(`Without ${names[1]}`, log.region("Recent calls")),
  ]);
  await overview.sees("gone", hostRow);
  await overview.sees("1 host running");
});
