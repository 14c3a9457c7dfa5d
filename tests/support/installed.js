// Warren as someone else's dependency, in a folder outside the checkout.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { which } from "../../host/cli/local_broker/mod.ts";
import { tempFolder } from "./broker_folder.js";
import { startHost } from "./host.js";
import { run } from "./programs.js";
import { environment } from "./project.js";

/**
 * An empty folder, and a shell in it. `command` is how its user runs Warren. With `nodeOnly`, Deno
 * is not on the PATH. `bin` is a folder that is.
 */
export async function workplace(url, command, { nodeOnly = false } = {}) {
  const folder = await tempFolder();
  const [root, bin] = ["my project", "bin"].map((name) => join(folder.path, name));
  for (const path of [root, bin]) Deno.mkdirSync(path);
  for (const name of ["node", "npm", "npx"]) Deno.symlinkSync(which(name), join(bin, name));
  if (!nodeOnly) Deno.symlinkSync(Deno.execPath(), join(bin, "deno"));
  const others = Deno.env.get("PATH").split(":").filter((path) => !existsSync(join(path, "deno")));
  const env = {
    ...{ PATH: [bin, ...others].join(":"), AMQP_URL: url },
    ...{ npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" },
  };
  return {
    root,
    outside: folder.path,
    write: (file, text) => Deno.writeTextFileSync(join(root, file), text),
    /** Runs a script, whose arguments are `$1` and on, and returns its stdout. Throws if it fails. */
    sh: (script, ...args) =>
      run("/bin/sh", ["-ec", script, "sh", ...args], {
        ...{ cwd: root, clearEnv: true, env: environment(env) },
      }),
    /** Starts `warren dev` as the leader of a process group, as a terminal would. */
    dev: (how = command) =>
      startHost({ root }, url, {
        through: ["/bin/sh", "-c", `exec ${how} "$@"`],
        detached: true,
        ...{ warren: [], command: "dev", args: ["--log-format", "json"], env },
      }),
    command,
    [Symbol.asyncDispose]: () => folder[Symbol.asyncDispose](),
  };
}

/** Its reply shows that a worker found the module `warren`, and the same copy as its own. */
export const USES_WARREN = `import { CallError, type Context, reply } from "warren";
export default (_: unknown, ctx: Context) =>
  ctx.call("nowhere", "").catch((error) => reply(\`own error: \${error instanceof CallError}\`));`;

/** What a new user does first. Resolves with the host, which is still running. */
export async function firstSteps(place, deno) {
  await place.sh(`${place.command} init`);
  place.write("functions/uses.ts", USES_WARREN);
  assert.match(await place.sh(`${deno} check && ${deno} task test`), /ok \| 1 passed/);
  await using cleanup = new AsyncDisposableStack();
  const host = cleanup.use(await place.dev());
  cleanup.defer(() => Deno.kill(-host.pid, "SIGKILL"));
  const replies = await place.sh(`${place.command} call hello Ada; ${place.command} call uses`);
  assert.match(replies, /^"?Hello, Ada!"?\n"?own error: true/);
  cleanup.move();
  return host;
}
