// Clients that others wrote, against the examples that Warren ships.

import assert from "node:assert/strict";
import { join } from "node:path";
import { isAtLeast } from "../../support/broker.js";
import { checkoutImports } from "../../support/checkout_imports.js";
import { JAVA_CLASSPATH, need, onlyWith, PYTHON, run } from "../../support/programs.js";
import { CHECKOUT } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const EXAMPLES = ["--functions", join(CHECKOUT, "functions")];

const PIKA = `
import json, sys, pika
channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()
channel.queue_declare("rpc_queue", durable=True)
direct = sys.argv[2] == "direct"
inbox = "amq.rabbitmq.reply-to" if direct else channel.queue_declare("", exclusive=True).method.queue
def on_reply(_channel, _method, properties, body):
    print(json.dumps([properties.correlation_id.hex(), body.decode()]))
    channel.stop_consuming()
channel.basic_consume(inbox, on_reply, auto_ack=True)
properties = pika.BasicProperties(reply_to=inbox, correlation_id=bytes.fromhex("ff00c328"))
channel.basic_publish("", "rpc_queue", "30", properties)
channel.connection.call_later(45, channel.stop_consuming)
channel.start_consuming()
`;

const JAVA = `
import com.rabbitmq.client.*;

public class Call {
  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(args[0]);
    try (Connection connection = factory.newConnection()) {
      Channel channel = connection.createChannel();
      channel.queueDeclare("rpc_queue", true, false, false, null);
      System.out.print(new RpcClient(channel, "", "rpc_queue", 45000).stringCall("30"));
    }
  }
}`;

const exampleScene = shared(async (use) => {
  await need("pika", "java-client", "jdk", "amqp-tools");
  const fixture = use(await scene({ ...checkoutImports(), "Call.java": JAVA }, { start: false }));
  const { url } = fixture.vhost;
  const pika = async (inbox) => JSON.parse(await run(PYTHON, ["-c", PIKA, url, inbox]));
  const java = () => run("java", ["-cp", JAVA_CLASSPATH, fixture.project.path("Call.java"), url]);
  const tool = (name, ...args) => run(`amqp-${name}`, ["--url", url, ...args]);

  // From 4.3 the broker refuses a transient queue.
  await tool("declare-queue", "-q", "shop.price", ...await isAtLeast("4.3", url) ? ["-d"] : []);
  const early = Promise.all([pika("named"), java()]);
  const waiting = async () =>
    (await fixture.vhost.queues()).find(({ name }) => name === "rpc_queue");
  await until("both requests", async () => (await waiting())?.messages === 2);
  const host = await fixture.startHost({ args: EXAMPLES });
  const earlyAnswers = await early;
  const complaintsAtStart = host.find({ level: /warn|error/ });
  return { ...fixture, pika, java, tool, host, earlyAnswers, complaintsAtStart };
});

Deno.test("all the shipped examples serve", onlyWith("java-client"), async () => {
  const { complaintsAtStart, host } = await exampleScene();
  assert.deepEqual(complaintsAtStart, []);
  const [{ serving, functions }] = host.find({ event: "ready" });
  assert.ok(serving === functions && serving >= 7);
});

Deno.test(
  "pika and Java declared the queue first, and are answered",
  onlyWith("java-client"),
  async () => {
    const { earlyAnswers } = await exampleScene();
    assert.deepEqual(earlyAnswers, [["ff00c328", "832040"], "832040"]);
  },
);

Deno.test(
  "pika calls by direct reply-to, with a correlationId that is not UTF-8",
  onlyWith("java-client"),
  async () => {
    const { pika } = await exampleScene();
    assert.deepEqual(await pika("direct"), ["ff00c328", "832040"]);
  },
);

Deno.test("the Java client's RpcClient calls", onlyWith("java-client"), async () => {
  const { java } = await exampleScene();
  assert.equal(await java(), "832040");
});

Deno.test(
  "amqp-tools declare a queue that the host created, and call",
  onlyWith("java-client"),
  async () => {
    const { peer, tool } = await exampleScene();
    for (const queue of ["shop.stock", "answers"]) await tool("declare-queue", "-d", "-q", queue);
    await tool("publish", "-r", "hello", "-t", "answers", "-b", "Zoë");
    await until("the reply", () => peer.depth("answers"));
    assert.equal(await tool("get", "-q", "answers"), "Hello, Zoë!");
  },
);

Deno.test(
  "the command in each example's comment does what it says",
  onlyWith("java-client"),
  async () => {
    const { host, warren } = await exampleScene();
    const outcomes = {
      "hello": "Hello, Ada!\n",
      "fib": "832040\n",
      "work": { message: "Done: Resize the photos..." },
      "logs/all": { message: "Disk almost full" },
      "logs/severe": { message: "error: Disk full" },
      "logs/kernel": { message: "kern.critical: Out of memory" },
      "logs/audit": { message: "Ada signed in" },
    };
    await Promise.all(
      Object.entries(outcomes).map(async ([file, outcome]) => {
        const [, line] = /^\/\/ +warren (.+)$/m.exec(
          Deno.readTextFileSync(join(EXAMPLES[1], `${file}.ts`)),
        );
        const words = line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
        const { code, stdout, stderr } = await warren(...words, ...EXAMPLES);
        assert.equal(code, 0, stderr);
        if (typeof outcome === "string") assert.equal(stdout, outcome);
        else await host.logged({ function: file.replace("/", "."), ...outcome });
      }),
    );
  },
);

Deno.test("fib refuses what is not a count", onlyWith("java-client"), async () => {
  const { peer } = await exampleScene();
  for (const body of ["-1", "x", "1.5", "", " ", "[]"]) {
    assert.equal((await peer.call("rpc_queue", body)).error, "not_a_count", body);
  }
});
