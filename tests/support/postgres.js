import { existsSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { LOOPBACK, which } from "../../host/cli/local_broker/mod.ts";
import { supervise } from "../../host/cli/local_broker/supervised_process.ts";
import { tempFolder } from "./broker_folder.js";
import { freePort } from "./free_port.js";
import { CACHE, need, postgresPrograms, run } from "./programs.js";
import { until } from "./wait.js";

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as this user. */
const NOBODY = 65534;
const IS_ROOT = Deno.uid() === 0;
const UNPRIVILEGED = IS_ROOT
  ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"]
  : [];

const handOver = (path) => IS_ROOT && run("chown", ["-R", `${NOBODY}:${NOBODY}`, path]);

/**
 * A PostgreSQL of the test's own, whose superuser is "warren". `settings` are lines of
 * postgresql.conf, and `files` are copied into its data folder, by their names there.
 * `query` gives pg's result, and uses a connection of its own each time.
 */
export async function postgres({ password = "", settings = {}, files = {} } = {}) {
  await need("postgresql");
  const [folder, port] = [await tempFolder(), freePort()];
  const data = join(folder.path, "data");
  await run("cp", ["-Rp", await emptyCluster(), data]);
  for (const [name, path] of Object.entries(files)) {
    await Deno.writeFile(join(data, name), await Deno.readFile(path), { mode: 0o600 });
  }
  await handOver(folder.path);

  const login = `warren${password && `:${encodeURIComponent(password)}`}`;
  const at = (name) => {
    const url = `postgres://${login}@${LOOPBACK}:${port}/${name}`;
    return { url, port, query: (sql, params) => queryOnce(url, sql, params) };
  };
  const { url, query } = at("postgres");
  const flags = Object.entries({
    listen_addresses: LOOPBACK,
    port,
    unix_socket_directories: "",
    shared_buffers: "32MB",
    // A killed server would leave its segments in /dev/shm.
    dynamic_shared_memory_type: "mmap",
    ...settings,
  }).map(([name, value]) => `--${name}=${value}`);

  let server;
  const start = async () => {
    server = await serve(folder, [join(postgresPrograms(), "postgres"), "-D", data, ...flags], {
      url,
      orphanSignal: "QUIT",
    });
  };
  await start();
  if (password) {
    await query(`ALTER ROLE warren PASSWORD ${pg.escapeLiteral(password)}`);
    await Deno.writeTextFile(join(data, "pg_hba.conf"), "host all all all scram-sha-256\n");
    await query("SELECT pg_reload_conf()");
  }

  let databases = 0;
  return {
    ...{ url, port, query, start },
    /** A new, empty database on this server. */
    async database() {
      const name = `test_${++databases}`;
      await query(`CREATE DATABASE ${name}`);
      return at(name);
    },
    /** Kills every process of the server. Each is in a process group of its own. */
    async stop() {
      const pidFile = join(data, "postmaster.pid");
      if (!existsSync(pidFile)) return;
      const postmaster = parseInt(await Deno.readTextFile(pidFile));
      // While it is stopped, it neither starts children nor frees their ids.
      Deno.kill(postmaster, "SIGSTOP");
      const children = await run("pgrep", ["-P", `${postmaster}`]);
      for (const child of children.match(/\d+/g)) Deno.kill(Number(child), "SIGKILL");
      await server.end("KILL");
      await Deno.remove(pidFile);
    },
    async [Symbol.asyncDispose]() {
      await server.end("QUIT");
      await folder[Symbol.asyncDispose]();
    },
  };
}

/** A PgBouncer in transaction mode, in front of a server or one of its databases. */
export async function pgbouncer(server) {
  await need("pgbouncer");
  const [folder, port, url] = [await tempFolder(), freePort(), new URL(server.url)];
  const password = url.password && `password='${decodeURIComponent(url.password)}'`;
  const config = join(folder.path, "pgbouncer.ini");
  const lines = [
    "[databases]",
    `* = host=${url.hostname} port=${url.port} user=${url.username} ${password}`,
    "[pgbouncer]",
    `listen_addr = ${LOOPBACK}`,
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = any",
    "pool_mode = transaction",
    "server_login_retry = 1",
    // With these, a client that relies on session state fails at once, rather than now and then.
    "server_round_robin = 1",
    "server_reset_query_always = 1",
  ];
  await Deno.writeTextFile(config, lines.join("\n") + "\n");
  await handOver(folder.path);
  url.port = port;
  const bouncer = await serve(folder, [which("pgbouncer", ["/usr/sbin"]), config], {
    url: url.href,
    orphanSignal: "KILL",
  });
  return {
    url: url.href,
    port,
    query: (sql, params) => queryOnce(url.href, sql, params),
    async [Symbol.asyncDispose]() {
      await bouncer.end("KILL");
      await folder[Symbol.asyncDispose]();
    },
  };
}

/** Starts `command`, and waits until `url` answers. */
async function serve(folder, command, { url, orphanSignal }) {
  const logFile = join(folder.path, "log");
  const env = { PATH: Deno.env.get("PATH") };
  const server = supervise([...UNPRIVILEGED, ...command], {
    ...{ logFile, cwd: folder.path, orphanSignal, env },
  });
  await until(
    () => `${command[0]} to answer:\n${Deno.readTextFileSync(logFile)}`,
    () => queryOnce(url, "SELECT 1").catch(() => false),
  );
  return server;
}

async function queryOnce(connectionString, sql, params) {
  const client = new pg.Client({ connectionString }).on("error", () => {});
  try {
    await client.connect();
    return await client.query(sql, params);
  } finally {
    await client.end();
  }
}

/** What initdb writes, kept between runs, since copying it takes a fraction of the time. */
async function emptyCluster() {
  const initdb = join(postgresPrograms(), "initdb");
  const cached = join(CACHE, `postgres-${(await Deno.stat(initdb)).mtime.getTime()}`);
  await Deno.mkdir(CACHE, { recursive: true });
  using turn = await Deno.open(initdb);
  await turn.lock(true);
  if (existsSync(cached)) return cached;
  await using folder = await tempFolder();
  await handOver(folder.path);
  const [program, ...args] = [...UNPRIVILEGED, initdb, "data", "--username=warren", "--auth=trust"];
  const options = ["--encoding=UTF8", "--locale=C", "--wal-segsize=1", "--no-sync"];
  await run(program, [...args, ...options], { cwd: folder.path });
  await run("rm", ["-rf", `${cached}.new`]);
  await run("cp", ["-R", join(folder.path, "data"), `${cached}.new`]);
  await Deno.rename(`${cached}.new`, cached);
  return cached;
}
