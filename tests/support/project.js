import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { DENO_FLAGS } from "../../host/cli/deno_flags.ts";
import { tempFolder } from "./broker_folder.js";

export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** The arguments after `deno` that run the `warren` command. */
export const WARREN = ["run", ...DENO_FLAGS, join(CHECKOUT, "host/main.ts")];

/** The tests' own environment, without anything that would point Warren at a user's broker. */
export function environment(extra = {}) {
  const inherited = Object.entries(Deno.env.toObject())
    .filter(([name]) => !/^(AMQP_URL$|WARREN_|OTEL_)/.test(name));
  // Nothing listens on port 1.
  const own = {
    AMQP_URL: "amqp://127.0.0.1:1",
    NO_COLOR: "1",
    WARREN_HTTP_PORT: "0",
    WARREN_ADMIN_PORT: "0",
  };
  const all = Object.entries({ ...Object.fromEntries(inherited), ...own, ...extra });
  return Object.fromEntries(all.filter(([, value]) => value !== undefined));
}

/** A project in a temporary folder. `files` maps paths to text, bytes, or an object for JSON. */
export async function project(files = {}) {
  const folder = await tempFolder();
  const path = (file) => join(folder.path, file);
  const write = (file, content) => {
    Deno.mkdirSync(dirname(path(file)), { recursive: true });
    if (content instanceof Uint8Array) return Deno.writeFileSync(path(file), content);
    const text = typeof content === "string" ? content : JSON.stringify(content);
    Deno.writeTextFileSync(path(file), text);
  };
  Deno.mkdirSync(path("functions"));
  for (const [file, content] of Object.entries(files)) write(file, content);
  return {
    root: folder.path,
    path,
    write,
    remove: (file) => Deno.removeSync(path(file), { recursive: true }),
    /** Runs one `warren` command to its end. */
    async run(args, { env, input } = {}) {
      const child = new Deno.Command(Deno.execPath(), {
        args: [...WARREN, ...args],
        ...{ cwd: folder.path, clearEnv: true, env: environment(env) },
        ...{ stdin: input === undefined ? "null" : "piped", stdout: "piped", stderr: "piped" },
      }).spawn();
      if (input !== undefined) await new Blob([input]).stream().pipeTo(child.stdin);
      const { code, stdout, stderr } = await child.output();
      const decoder = new TextDecoder();
      return { code, stdout: decoder.decode(stdout), stderr: decoder.decode(stderr) };
    },
    [Symbol.asyncDispose]: () => folder[Symbol.asyncDispose](),
  };
}
