// RabbitMQ 4 from a Debian 13 tree. Its Erlang is started through the tree's own dynamic loader
// rather than under chroot, so it needs no privilege to run and sees the same paths as the tests.

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { which } from "../../host/cli/local_broker/mod.ts";
import { CACHE, need, run } from "./programs.js";

const TREE = join(CACHE, "trixie");
const LAUNCHERS = join(CACHE, "trixie-launchers");
const LIBRARIES = join(TREE, `usr/lib/${Deno.build.arch}-linux-gnu`);
const LOADERS = { aarch64: "ld-linux-aarch64.so.1", x86_64: "ld-linux-x86-64.so.2" };

/** The installation, built in the user's cache on first use. */
export async function rabbitmq4() {
  await Deno.mkdir(CACHE, { recursive: true });
  using turn = await Deno.open(CACHE);
  await turn.lock(true);
  if (!existsSync(TREE)) await bootstrap();
  if (!existsSync(join(LAUNCHERS, "erl"))) await writeLaunchers();
  return { scripts: join(TREE, "usr/lib/rabbitmq/bin"), erlang: LAUNCHERS };
}

async function bootstrap() {
  await need("debootstrap");
  const options = ["--variant=minbase", "--include=rabbitmq-server", "trixie"];
  if (Deno.uid() !== 0) {
    throw new Error(
      "RabbitMQ 4 is not installed. Run this, then try again:\n" +
        `  sudo debootstrap ${options.join(" ")} ${quote(TREE)}`,
    );
  }
  console.error(`Installing RabbitMQ 4 in ${TREE}`);
  // An interrupted build must not pass for a tree. Nor is it deleted: /proc may be mounted in it.
  const partial = await Deno.makeTempDir({ dir: CACHE, prefix: "trixie-partial-" });
  await run(which("debootstrap", ["/usr/sbin"]), [...options, partial]);
  await Deno.chmod(partial, 0o755);
  await Deno.rename(partial, TREE);
}

async function writeLaunchers() {
  const root = join(TREE, "usr/lib/erlang");
  await Deno.remove(LAUNCHERS, { recursive: true }).catch(() => {});
  // Erlang finds its own executables through BINDIR, and an application's through ERL_LIBS.
  await wrap(join(versioned(root, "erts"), "bin"), LAUNCHERS);
  const monitor = versioned(join(root, "lib"), "os_mon");
  await wrap(join(monitor, "priv/bin"), join(LAUNCHERS, "lib/os_mon/priv/bin"));
  await Deno.symlink(join(monitor, "ebin"), join(LAUNCHERS, "lib/os_mon/ebin"));
  await writeScript(join(LAUNCHERS, "erl"), [
    `export ROOTDIR=${quote(root)} BINDIR=${quote(LAUNCHERS)} EMU=beam PROGNAME=erl`,
    `export ERL_LIBS="\${ERL_LIBS:+$ERL_LIBS:}$BINDIR/lib"`,
    `export OPENSSL_MODULES=${quote(join(LIBRARIES, "ossl-modules"))} OPENSSL_CONF=/dev/null`,
    `exec "$BINDIR/erlexec" "$@"`,
  ]);
}

async function wrap(binaries, launchers) {
  await Deno.mkdir(launchers, { recursive: true });
  const loader = quote(join(LIBRARIES, LOADERS[Deno.build.arch]));
  for await (const { name } of Deno.readDir(binaries)) {
    if (name === "erl") continue;
    await writeScript(join(launchers, name), [
      `export ESCRIPT_EMULATOR=${quote(join(LAUNCHERS, "erl"))}`,
      `exec ${loader} --library-path ${quote(LIBRARIES)} ${quote(join(binaries, name))} "$@"`,
    ]);
  }
}

function versioned(folder, prefix) {
  return join(folder, readdirSync(folder).find((name) => name.startsWith(`${prefix}-`)));
}

function writeScript(path, lines) {
  return Deno.writeTextFile(path, ["#!/bin/sh", ...lines, ""].join("\n"), { mode: 0o755 });
}

function quote(text) {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

if (import.meta.main) await rabbitmq4();
