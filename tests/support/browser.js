import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { which } from "../../host/cli/local_broker/mod.ts";
import { need, run } from "./programs.js";
import { WAIT_LIMIT } from "./wait.js";

const VERSION = "1.66.1";

/** Kept out of deno.json and deno.lock, or Deno would fetch it for everyone who runs a host. */
export async function playwright() {
  const cache = Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache");
  const prefix = join(cache, "warren", `playwright-${VERSION}`);
  await Deno.mkdir(prefix, { recursive: true });
  using turn = await Deno.open(prefix);
  await turn.lock(true);
  if (!existsSync(join(prefix, "package-lock.json"))) {
    const options = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"];
    await run("npm", ["install", ...options, `playwright-core@${VERSION}`]);
  }
  return createRequire(join(prefix, "package.json"))("playwright-core");
}

/** Debian's Chromium, with one page. It can resolve no name but loopback's. */
export async function browser(options = {}) {
  await need("chromium");
  const chromium = await (await playwright()).chromium.launch({
    executablePath: which("chromium"),
    args: ["--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const context = await chromium.newContext(options);
  context.setDefaultTimeout(WAIT_LIMIT);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => {
    if (line.type() === "error" && !/^Failed to load/.test(line.text())) faults.push(line.text());
  });
  return {
    page,
    context,
    /** Fails if a script has thrown, or the content security policy has had to stop something. */
    assertClean: () => assert.deepEqual(faults, []),
    [Symbol.asyncDispose]: () => chromium.close(),
  };
}
