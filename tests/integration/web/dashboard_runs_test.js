// The dashboard's Runs page, in Chromium.

import assert from "node:assert/strict";
import { browser } from "../../support/browser.js";
import { CONTROLLED, tell } from "../../support/controls.js";
import { askApi, openTab } from "../../support/dashboard.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { postgres } from "../../support/postgres.js";
import { onlyWith } from "../../support/programs.js";
import { project } from "../../support/project.js";
import { ORDER_FILES, ordersOf } from "../../support/sample_runs.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = { ...ORDER_FILES, "functions/quick.js": source("() => 1", { workflow: true }) };

const inChromium = onlyWith("chromium");
const shop = shared(async (use) => {
  const parts = use(await scene(FILES, { env: CONTROLLED }));
  await parts.host.logged({ event: "store_up" });
  return { ...parts, orders: use(await ordersOf(parts)) };
});
const chromium = shared(async (use) => use(await browser()));

const tabOn = async (path) => await openTab(await chromium(), (await shop()).host, path);

Deno.test(
  "a run is found by its id, shows what is outstanding, and is notified",
  inChromium,
  async () => {
    const { orders, host } = await shop();
    const id = "<img src=x>/50% #1";
    await orders.place(id, "waiting", { lost: true, hold: "<b>long</b>".repeat(500) });
    await orders.notify("orders.in", id, "payed", { note: "<i>early</i>" });
    await using tab = await tabOn("runs/order");
    await tab.page.getByLabel("Run id").fill("unknown");
    await tab.button("Find").click();
    await tab.sees('There is no run "unknown"');
    await tab.page.getByLabel("Run id").fill(id);
    await tab.button("Find").click();
    const outstanding = tab.region("Outstanding");
    await tab.sees(/the event, until .* \(in \d+ min\)/, outstanding);
    await tab.sees('The queue "nowhere" does not exist', outstanding);
    await tab.sees("<i>early</i>", outstanding);
    await tab.region("Timeline").getByText("5,502 bytes").click();
    await tab.sees("Shown as start of text");
    assert.equal(await tab.page.locator("main :is(img, i, code b, pre b)").count(), 0);

    await tab.button("Notify").click();
    assert.equal(await tab.dialog.getByLabel("Event").inputValue(), "paid");
    await tab.dialog.getByLabel("Read it as JSON").check();
    await tab.dialog.getByLabel("Value").fill("{oops");
    await tab.button("Send the event").click();
    await tab.sees(/not valid JSON/, tab.dialog);
    await tab.dialog.getByLabel("Value").fill('{"cents":5}');
    await tab.button("Send the event").click();
    await tab.sees('{"cents":5}', tab.region("Run").locator("dl"));
    await orders.reaches(id, "done");
    await host.logged({ event: "run_notify", function: "order" });
  },
);

Deno.test("a failed undo needs attention until a retry has mended it", inChromium, async () => {
  const { orders, host } = await shop();
  await orders.place("stuck", "failed", { declined: true, stuck: true, quick: true });
  const metrics = async () => await (await fetch(`${await host.admin()}/metrics`)).text();
  const reports = (line) => until(line, async () => (await metrics()).includes(`${line}\n`));
  await reports('warren_runs_undo_failed{function="order"} 1');
  await reports('warren_runs{function="order",state="failed"} 1');
  assert.doesNotMatch(await metrics(), /warren_runs.*mended/);

  await using tab = await tabOn("");
  await tab.sees("stuck: failed: The card was declined", tab.region("Needs attention"));
  await tab.link("Show failed undos").click();
  await tab.link("stuck").click();
  await tab.sees("The warehouse is closed", tab.region("Outstanding"));
  await tab.sees("2 attempts", tab.region("Timeline"));

  // Someone else mends the undo first, and this dialog must not then send the run forward.
  await tab.button("Retry undos").click();
  await orders.mend("stuck");
  await orders.control("orders.in", "stuck", "retry");
  await reports('warren_runs_undo_failed{function="order"} 0');
  await tab.button("Retry the undos").click();
  await tab.sees("The run has changed since you looked");
  await tab.button("Retry").click();
  await tab.button("Retry the run").click();
  await tab.sees('{"shipped":true}', tab.region("Run"));
  await tab.sees("set aside by a retry");
});

Deno.test(
  "a long timeline has pages, and a cancel waits for a paused workflow",
  inChromium,
  async () => {
    const { orders, host } = await shop();
    await orders.place("long", "waiting", { steps: 197, hold: "two  spaces" });
    await using tab = await tabOn("runs/order//long");
    await tab.sees("101 to 200 of 200");
    await tab.button("First").click();
    await tab.sees("1 to 100 of 200");
    assert.match(await tab.region("Timeline").innerText(), /two {2}spaces/);
    assert.equal(await tab.region("Timeline").getByRole("listitem").count(), 100);
    await tab.page.getByLabel("Only failures").check();
    await tab.sees("Nothing has failed");
    await tab.page.getByLabel("Only failures").uncheck();
    await tab.sees("101 to 200 of 200");
    await tab.button("First").click();
    await tab.button("Last").click();

    await tell(host, "pause", "order");
    try {
      await tab.button("Cancel").click();
      await tab.button("Cancel the run").click();
      await tab.sees("The cancel waits in the queue. The workflow is paused.");
    } finally {
      await tell(host, "resume", "order");
    }
    // The cancel begins a third page, and a reader who is at the end moves on to it.
    await tab.sees("The run was told to cancel");
    await orders.reaches("long", "cancelled");
  },
);

Deno.test("a workflow's page counts its runs, and leads to their pages", inChromium, async () => {
  const { peer } = await shop();
  await times(55, (n) => peer.call("quick", {}, { messageId: `q${n}` }));
  await using tab = await tabOn("function/quick");
  await tab.link("done 55").click();
  const ids = () => tab.region("Runs").getByRole("link").allTextContents();
  await tab.sees("Page 1");
  const first = await ids();
  await tab.button("Older").click();
  await tab.sees("Page 2");
  const second = await ids();
  assert.deepEqual([first.length, second.length, new Set([...first, ...second]).size], [50, 5, 55]);
  await tab.link(second[0]).click();
  await tab.link("← Back to the list").click();
  await tab.sees("Page 2");
  for (const width of [390, 700, 820]) {
    await tab.page.setViewportSize({ width, height: 700 });
    assert.equal(await tab.page.evaluate("document.documentElement.scrollWidth"), width);
  }
  await tab.link("failed 0").click();
  await tab.sees("No run matches");
});

Deno.test("a cancel from the dashboard is logged even if it fails", async () => {
  const { orders, host } = await shop();
  await orders.place("over", "done", { quick: true });
  await assert.rejects(askApi(host, "runs/cancel?name=order", { id: "over" }), /has ended/);
  await until(
    "the record",
    () => host.find({ event: "run_cancel" }).some(({ message }) => message.includes('"over"')),
  );
});

Deno.test("a host with another store counts a workflow's runs, and does not list none", async () => {
  const { vhost, host } = await shop();
  await using files = await project({ "functions/other.js": source("() => 1") });
  await using other = await startHost(files, vhost.url, { env: CONTROLLED });
  await until("the other host's counts", async () => {
    const { functions } = await askApi(other, "overview");
    return functions.find(({ name }) => name === "order")?.runs?.counts;
  });
  await assert.rejects(askApi(other, "runs?name=order"), /does not use the store of these runs/);
  await assert.rejects(askApi(host, "runs?name=mended"), /not a workflow/);
  await other.stop();
});

Deno.test("a store that is down is not taken for another store", async () => {
  const { vhost, host } = await shop();
  await using database = await postgres();
  await database.stop();
  await using files = await project({ "functions/stranded.js": FILES["functions/quick.js"] });
  const env = { ...CONTROLLED, WARREN_STORE: database.url };
  await using other = await startHost(files, vhost.url, { env });
  await other.logged({ event: "store_down" });
  for (const [asked, name] of [[host, "stranded"], [other, "order"]]) {
    await until(`${name} to be known`, async () => {
      const { functions } = await askApi(asked, "overview");
      return functions.some((one) => one.name === name);
    });
    await assert.rejects(askApi(asked, `runs?name=${name}`), /The store does not answer/);
  }
  await other.stop();
});
