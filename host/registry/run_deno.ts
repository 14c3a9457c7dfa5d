import pLimit from "p-limit";
import { readable } from "../message/bytes.ts";
import { CORES } from "../workers/launcher.ts";
import { LoadError } from "../workers/load_error.ts";

/** Long enough to download a large package. */
const TIMEOUT = 120_000;

const turns = pLimit(2 * CORES);

/**
 * The output of a `deno` command that is run in `root`, with `input` on its stdin. Rejects with a
 * `LoadError` that starts with `failure`.
 */
export async function runDeno(
  args: string[],
  root: string,
  failure: string,
  input: string = "",
): Promise<string> {
  const { success, stdout, stderr } = await turns(() => {
    const child = new Deno.Command(Deno.execPath(), {
      args,
      cwd: root,
      env: { NO_COLOR: "1", RUST_BACKTRACE: "0" },
      ...{ stdin: "piped", stdout: "piped", stderr: "piped" },
      signal: AbortSignal.timeout(TIMEOUT),
    }).spawn();
    // If it has ended already, its stderr says why.
    new Blob([input]).stream().pipeTo(child.stdin).catch(() => {});
    return child.output();
  });
  if (success) return readable(stdout);
  const cause = readable(stderr).replace(/^error: /, "").trim() || "it took too long";
  throw new LoadError(`${failure}: ${cause}`);
}
