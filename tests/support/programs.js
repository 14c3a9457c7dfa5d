import { existsSync, readdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { ensureInstalled, which } from "../../host/cli/local_broker/mod.ts";
import { findPackageManager } from "../../host/cli/local_broker/package_managers.ts";

const MANAGER = findPackageManager()?.name;

export const CACHE = join(Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache"), "warren");

/** Where pika goes on a system without Debian's package of it. */
const VIRTUAL_ENV = MANAGER === "apt-get" ? undefined : join(CACHE, "python");

/** The Python that sees pika. Another may come first on the PATH. */
export const PYTHON = join(VIRTUAL_ENV ?? "/usr", "bin/python3");

/** The RabbitMQ Java client and what it depends on. */
export const JAVA_CLASSPATH = ["amqp-client", "slf4j-api", "slf4j-nop"]
  .map((name) => `/usr/share/java/${name}.jar`).join(":");

/** The folder of the newest PostgreSQL's server programs, which Debian keeps off the PATH. */
export function postgresPrograms() {
  const root = "/usr/lib/postgresql";
  const versions = existsSync(root) ? readdirSync(root).sort((a, b) => b - a) : [];
  const initdb = which("initdb", versions.map((version) => join(root, version, "bin")));
  return initdb && dirname(realpathSync(initdb));
}

const command = (name) => () => which(name, ["/usr/sbin"]) !== undefined;
const files = (...paths) => () => paths.every((path) => existsSync(path));

const PROGRAMS = {
  "amqp-tools": {
    isInstalled: command("amqp-publish"),
    packages: { "apt-get": "amqp-tools", dnf: "librabbitmq-tools", brew: "rabbitmq-c" },
  },
  celery: {
    isInstalled: files(PYTHON, "/usr/lib/python3/dist-packages/celery"),
    packages: { "apt-get": "python3-celery" },
  },
  chromium: {
    isInstalled: command("chromium"),
    packages: { "apt-get": "chromium", pacman: "chromium" },
  },
  debootstrap: {
    isInstalled: command("debootstrap"),
    packages: { "apt-get": "debootstrap", dnf: "debootstrap", pacman: "debootstrap" },
  },
  "java-client": {
    isInstalled: files(...JAVA_CLASSPATH.split(":")),
    packages: { "apt-get": "librabbitmq-client-java libslf4j-java" },
  },
  jdk: {
    isInstalled: command("javac"),
    packages: { "apt-get": "default-jdk-headless" },
  },
  openssl: {
    isInstalled: command("openssl"),
    packages: { "apt-get": "openssl", dnf: "openssl", pacman: "openssl", brew: "openssl" },
  },
  pgbouncer: {
    isInstalled: command("pgbouncer"),
    packages: { "apt-get": "pgbouncer", pacman: "pgbouncer", brew: "pgbouncer" },
    services: ["pgbouncer.service"],
  },
  pika: {
    isInstalled: files(PYTHON, "/usr/lib/python3/dist-packages/pika"),
    packages: { "apt-get": "python3-pika" },
  },
  postgresql: {
    isInstalled: () => postgresPrograms() !== undefined,
    packages: { "apt-get": "postgresql", dnf: "postgresql-server", pacman: "postgresql" },
    services: ["postgresql.service"],
  },
  promtool: {
    isInstalled: command("promtool"),
    packages: { "apt-get": "prometheus", pacman: "prometheus", brew: "prometheus" },
    services: ["prometheus.service"],
  },
  "redis-server": {
    isInstalled: command("redis-server"),
    packages: { "apt-get": "redis-server", brew: "redis" },
    services: ["redis-server.service"],
  },
};

/** Makes sure that the named programs are installed. Any number of test files may ask at once. */
export async function need(...names) {
  for (const name of names) {
    if (!Object.hasOwn(PROGRAMS, name)) {
      throw new Error(`Unknown program "${name}". Known: ${Object.keys(PROGRAMS).join(", ")}`);
    }
    if (name === "pika" && VIRTUAL_ENV) await installPikaWithPip();
    else await ensureInstalled({ name, ...PROGRAMS[name] }, console.error);
  }
}

/** The options of a test that is skipped where this system's packages lack one of the programs. */
export function onlyWith(...names) {
  const missing = ({ packages, isInstalled }) => !packages[MANAGER] && !isInstalled();
  return { ignore: names.some((name) => missing(PROGRAMS[name])) };
}

async function installPikaWithPip() {
  await Deno.mkdir(VIRTUAL_ENV, { recursive: true });
  using turn = await Deno.open(VIRTUAL_ENV);
  await turn.lock(true);
  if (!existsSync(join(VIRTUAL_ENV, "bin/pip"))) await run("python3", ["-m", "venv", VIRTUAL_ENV]);
  await run(PYTHON, ["-c", "import pika"])
    .catch(() => run(PYTHON, ["-m", "pip", "install", "pika==1.3.2"]));
}

/** Runs a program to its end and returns its stdout. If it fails, throws with all its output. */
export async function run(program, args, options = {}) {
  const output = await new Deno.Command(program, { args, ...options }).output();
  const [stdout, stderr] = [output.stdout, output.stderr].map((b) => new TextDecoder().decode(b));
  if (output.success) return stdout;
  throw new Error(`${program} ${args.join(" ")} exited with ${output.code}:\n${stdout}${stderr}`);
}
