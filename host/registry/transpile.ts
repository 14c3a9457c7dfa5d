import { Buffer } from "node:buffer";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { readable } from "../message/bytes.ts";
import { runDeno } from "./run_deno.ts";

const SOURCE_MAP = /(?<=\/\/# sourceMappingURL=data:application\/json;base64,)\S+(?=\s*$)/;

/** `bytes`, which were once at `path`, as JavaScript whose source map leads back to their lines. */
export async function transpile(
  path: string,
  bytes: Uint8Array,
  root: string,
  flags: string[],
): Promise<string> {
  if (!/\.([cm]?ts|[jt]sx)$/i.test(path)) return readable(bytes);
  const folder = await Deno.makeTempDir({ prefix: "warren-" });
  try {
    const copy = join(folder, basename(path));
    await Deno.writeFile(copy, bytes);
    const args = ["transpile", "--quiet", "--source-map=inline", ...flags, copy];
    // Even with --no-config, Deno reads the deno.json of its working directory here.
    const cwd = flags.includes("--no-config") ? folder : root;
    const code = await runDeno(args, cwd, `${basename(path)} cannot be compiled`);
    return code.replace(SOURCE_MAP, (encoded) => {
      const map = JSON.parse(Buffer.from(encoded, "base64").toString());
      const moved = { ...map, sources: [pathToFileURL(path).href], sourcesContent: undefined };
      return Buffer.from(JSON.stringify(moved)).toString("base64");
    });
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
