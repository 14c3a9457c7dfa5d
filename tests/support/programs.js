import { existsSync } from "node:fs";
import { ensureInstalled, which } from "../../host/cli/local_broker/mod.ts";

/** Debian's Python, the one that sees python3-pika. Another may come first on the PATH. */
export const PYTHON = "/usr/bin/python3";

/** The RabbitMQ Java client and what it depends on. */
export const JAVA_CLASSPATH = ["amqp-client", "slf4j-api", "slf4j-nop"]
  .map((name) => `/usr/share/java/${name}.jar`).join(":");

const command = (name) => () => which(name, ["/usr/sbin"]) !== undefined;
const files = (...paths) => () => paths.every((path) => existsSync(path));

const PROGRAMS = {
  "amqp-tools": {
    isInstalled: command("amqp-publish"),
    packages: { "apt-get": "amqp-tools", dnf: "librabbitmq-tools", brew: "rabbitmq-c" },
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
  pika: {
    isInstalled: files(PYTHON, "/usr/lib/python3/dist-packages/pika"),
    packages: { "apt-get": "python3-pika" },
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
    await ensureInstalled({ name, ...PROGRAMS[name] }, console.error);
  }
}

/** Runs a program to its end and returns its stdout. If it fails, throws with all its output. */
export async function run(program, args, options = {}) {
  const output = await new Deno.Command(program, { args, ...options }).output();
  const [stdout, stderr] = [output.stdout, output.stderr].map((b) => new TextDecoder().decode(b));
  if (output.success) return stdout;
  throw new Error(`${program} ${args.join(" ")} exited with ${output.code}:\n${stdout}${stderr}`);
}
