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

/** Debian's Chromium. It can resolve no name but loopback's. */
export async function browser(options = {}) {
  await need("chromium");
  const chromium = await (await playwright()).chromium.launch({
    executablePath: which("chromium"),
    args: ["--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const context = await chromium.newContext(options);
  context.setDefaultTimeout(WAIT_LIMIT);
  return { context, [Symbol.asyncDispose]: () => chromium.close() };
}
