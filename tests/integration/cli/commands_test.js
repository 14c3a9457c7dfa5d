import assert from "node:assert/strict";
import manifest from "../../../deno.json" with { type: "json" };
import { need, PYTHON, run } from "../../support/programs.js";
import { environment, project, WARREN } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const twoFolders = shared(async (use) => {
  const files = use(
    await project({
      "functions/a.js":
        `export const config = { routingKey: ["x.*", "y"] }; export default () => {};`,
      "other/b.js": `export const config = { queu: "b" }; export default () => {};`,
    }),
  );
  return { files };
});

Deno.test("warren prints its version and help", async () => {
  const { files } = await twoFolders();
  const stdout = `warren ${manifest.version}\n`;
  assert.deepEqual(await files.run(["--version"]), { code: 0, stdout, stderr: "" });
  const overview = await files.run(["--help"]);
  assert.equal(overview.code, 0);
  for (const name of ["dev", "start", "call", "send", "list", "check"]) {
    assert.match(overview.stdout, new RegExp(`^  ${name} `, "m"));
    const { code, stdout } = await files.run([name, "--help"]);
    assert.equal(code, 0);
    assert.match(stdout, new RegExp(`^Usage: warren ${name} [^]*--functions DIR`));
  }
});

Deno.test("a mistake in a command line exits with 2, and says what was meant", async () => {
  const { files } = await twoFolders();
  const mistakes = [
    [["strat"], /no command "strat". Did you mean "start"/],
    [["call"], /NAME is missing/],
    [["call", "a", "b", "c"], /too many words/],
    [["call", "a", "--timout=1s"], /Did you mean --timeout/],
    [["call", "a", "--timeout", "soon"], /--timeout must be .* got "soon"/],
    [["call", "a", "-H", "-1"], /NAME=VALUE/],
    [
      ["start", "--functions", "--no-watch"],
      /forget to specify the option argument for '--functions'/,
    ],
    [["start", "--log-level", "loud"], /--log-level must be one of .* got "loud"/],
    [["list", "--json=no"], /'--json' does not take an argument/],
    [["call", "a", "--timeout=1s", "--timeout=2s"], /--timeout is given twice/],
  ];
  for (const [args, cause] of mistakes) {
    const { code, stdout, stderr } = await files.run(args);
    assert.deepEqual([code, stdout], [2, ""], stderr);
    assert.match(stderr, cause);
  }
});

Deno.test("list shows bindings, and check fails on any problem", async () => {
  const { files } = await twoFolders();
  assert.equal((await files.run(["list"])).stdout, "a  queue a, from exchange warren on x.*, y\n");
  const stdout = "1 function, 0 problems\n";
  assert.deepEqual(await files.run(["check"]), { code: 0, stdout, stderr: "" });
  const broken = await files.run(["check", "--functions", "other"]);
  assert.equal(broken.code, 1);
  assert.match(broken.stderr, /^other\/b.js: config.queu /);
  for (const type of ["direct", "fanout"]) {
    const config = JSON.stringify({ exchange: { name: "x", type } });
    files.write(`rivals/${type}.js`, `export const config = ${config}; export default () => {};`);
  }
  const rivals = await files.run(["check", "--functions", "rivals"]);
  assert.match(rivals.stderr, /exchange "x" is fanout, but rivals\/direct.js says direct/);
  files.write("deno.json", "\ufeff{}");
  assert.match((await files.run(["check"])).stderr, /deno.json starts with a BOM/);
  files.remove("deno.json");
  const setting = await files.run(["check"], { env: { WARREN_SHUTDOWN_TIMEOUT: "soon" } });
  assert.match(setting.stderr, /WARREN_SHUTDOWN_TIMEOUT must be/);
  for (const command of [["start"], ["call", "a"]]) {
    const { code, stderr } = await files.run([...command, "--functions", "nowhere"]);
    assert.equal(code, 1);
    assert.match(stderr, /There is no folder .*nowhere/);
  }
});

const commandScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/echo.js": `export const config = { queue: "elsewhere" };
      export default (input) => input;`,
      "functions/show.js": `export default (input, { message: { headers, messageId } }) =>
      [typeof input, headers.a, headers.b, messageId];`,
      "functions/fails.js": `export default () => { throw new Error("hunter2"); };`,
    }),
  );
  const { url, port, name } = fixture.vhost;
  const env = { AMQP_URL: url };
  return { ...fixture, port, name, env };
});

Deno.test("call prints the reply, and finds a function's queue", async () => {
  const fixture = await commandScene();
  const { env, warren } = fixture;
  assert.deepEqual(await warren("call", "echo", "-5"), {
    code: 0,
    stdout: "-5\n",
    stderr: "",
  });
  const piped = await fixture.project.run(["call", "elsewhere", "-"], { env, input: "é\n" });
  assert.equal(piped.stdout, "é\n");
  const options = ["--json", "-H", "a=x=y", "-H", "b: z", "--message-id", "m"];
  const { stdout } = await warren("call", "show", "5", ...options);
  assert.deepEqual(JSON.parse(stdout), ["number", "x=y", "z", "m"]);
});

Deno.test("a large reply reaches a slow reader whole", async () => {
  const fixture = await commandScene();
  const { env } = fixture;
  await need("pika");
  // The pipe is non-blocking, as Node leaves it, and is not read until it has filled.
  const reader = `
import fcntl, os, subprocess, sys, termios, time
out, into = os.pipe()
os.set_blocking(into, False)
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=into)
os.close(into)
child.stdin.write(b"a" * 500_000)
child.stdin.close()
while child.poll() is None and not any(fcntl.ioctl(out, termios.FIONREAD, bytes(4))): time.sleep(0.05)
print(len(os.fdopen(out, "rb").read()), child.wait())`;
  const args = ["-c", reader, Deno.execPath(), ...WARREN, "call", "elsewhere", "-"];
  const options = { cwd: fixture.project.root, clearEnv: true, env: environment(env) };
  assert.equal(await run(PYTHON, args, options), "500001 0\n");
});

Deno.test("an error reply, a missing queue and silence exit with 1", async () => {
  const { peer, warren } = await commandScene();
  await peer.channel.assertQueue("silent");
  const failures = [
    [["call", "fails"], /^warren: failed: .* under the id \w+\n$/],
    [["call", "nobody"], /^warren: unroutable: The queue "nobody" does not exist\n$/],
    [["send", "nobody"], /^warren: unroutable: /],
    [["send", "--exchange", "nowhere", "key"], /^warren: unroutable: The exchange "nowhere"/],
    [["call", "silent", "--timeout", "100ms"], /^warren: timeout: /],
  ];
  for (const [args, cause] of failures) {
    const { code, stdout, stderr } = await warren(...args);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, cause);
  }
});

Deno.test("send publishes a persistent event", async () => {
  const { peer, warren } = await commandScene();
  await peer.channel.assertQueue("events");
  assert.equal((await warren("send", "events", "a b")).code, 0);
  const { text, properties: { deliveryMode, replyTo } } = await peer.take("events");
  assert.deepEqual([text, deliveryMode, replyTo], ["a b", 2, undefined]);
});

Deno.test("a wrong password, vhost or URL is one line without the secret", async () => {
  const fixture = await commandScene();
  const { name, port, vhost } = fixture;
  const user = await vhost.addUser({ password: "hunter2" });
  const at = `127.0.0.1:${port}`;
  const mistakes = [
    ["start", `amqp://guest:hunter2@${at}/${name}`, /refused the login of user "guest"/],
    ["dev", `${user.url}x`, /the vhost ".*x" does not exist/],
    ["start", `guest:hunter2@${at}`, /must start with amqp:/],
    ["start", `amqp://guest:1/hunter2@${at}`, /%2F/],
    ["start", `amqp://guest:hunter2%@${at}`, /%25/],
    ["start", `amqp://${at}?password=hunter2`, /unknown parameter/],
    ["start", `amqps://guest:hunter2@${at}`, /TLS/],
    ["send events", "amqp://guest:hunter2@127.0.0.1:1", /127.0.0.1:1: .*refused/i],
  ];
  for (const [command, AMQP_URL, cause] of mistakes) {
    const { code, stdout, stderr } = await fixture.project.run(command.split(" "), {
      env: { AMQP_URL },
    });
    // The admin port opens first, and says so.
    const others = stdout.split("\n").filter((line) =>
      line && !line.includes("probes and metrics")
    );
    assert.deepEqual([code, others, stderr.split("\n").length], [1, [], 2], stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /hunter2/);
  }
});

Deno.test("a flag wins over the environment, which wins over .env", async () => {
  await using fixture = await commandScene.take();
  const { peer, vhost } = fixture;
  await peer.channel.assertQueue("events");
  const user = await vhost.addUser({ password: "pä$s/wört 密@" });
  const send = async (AMQP_URL, ...flags) =>
    (await fixture.project.run(["send", "events", ...flags], { env: { AMQP_URL } })).code;
  fixture.project.write(".env", `AMQP_URL=${user.url}\n`);
  assert.equal(await send(undefined), 0);
  assert.equal(await send("amqp://127.0.0.1:1"), 1);
  const typed = user.url.replace("%C3%A4", "ä");
  assert.equal(await send("amqp://127.0.0.1:1", "--amqp-url", typed), 0);
});
