// A host's dashboard: in a browser's tab, and through the API that the tab uses.

import assert from "node:assert/strict";
import { CONTROLLED } from "./controls.js";

/** Asks the API of a host that was started with `CONTROLLED`. Posts `body` if there is one. */
export async function askApi(host, path, body) {
  const response = await fetch(`${await host.admin()}/api/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: { authorization: `Bearer ${CONTROLLED.WARREN_TOKEN}` },
  });
  const answer = await response.json();
  assert.equal(response.status, 200, answer.error?.message);
  return answer;
}

/**
 * A new tab on the dashboard of a host that was started with `CONTROLLED`, signed in unless `path`
 * is null. Closing it fails if a script has thrown, or anything was loaded from elsewhere.
 */
export async function openTab({ context }, host, path = "") {
  const origin = await host.admin();
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => {
    if (line.type() === "error" && !/^Failed to load/.test(line.text())) faults.push(line.text());
  });
  page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
  const go = (path) => page.goto(`${origin}/#/${path}`);
  if (path === null) await page.goto(origin);
  else {
    await page.goto(`${origin}/#token=${CONTROLLED.WARREN_TOKEN}`);
    await go(path);
  }
  return {
    page,
    origin,
    go,
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    button: (name) => page.getByRole("button", { name, exact: true }),
    link: (name) => page.getByRole("link", { name, exact: true }),
    region: (name) => page.getByRole("region", { name, exact: true }),
    row: (name, within = page) => within.getByRole("row", { name }),
    dialog: page.getByRole("dialog"),
    async [Symbol.asyncDispose]() {
      await page.close();
      assert.deepEqual(faults, []);
    },
  };
}
