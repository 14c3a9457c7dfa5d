import amqp from "amqplib";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";
import { nodeGroup } from "./broker_nodes.js";
import { sharedBroker } from "./broker_shared.js";

export { freshVhost } from "./broker_vhost.js";
export { freePort } from "./free_port.js";

/** The major version of the RabbitMQ under test, such as 3 or 4. */
export async function brokerMajor() {
  return (await sharedBroker()).major;
}

/** Whether the broker at `url` is of the release series `series`, such as "4.3", or a later one. */
export async function isAtLeast(series, url) {
  const model = await amqp.connect(url);
  const { version } = model.connection.serverProperties;
  await model.close();
  return version.localeCompare(series, "en", { numeric: true }) >= 0;
}

/** The same for the shared broker. Private brokers can be of another version. */
export async function sharedIsAtLeast(series) {
  return await isAtLeast(series, `amqp://${LOOPBACK}:${(await sharedBroker()).port}`);
}

/**
 * A broker of the test's own, to stop, kill or starve. It costs seconds, so prefer `freshVhost`.
 * `config` holds further lines for rabbitmq.conf. With `started: false` it waits for `start()`.
 */
export async function privateBroker({ started = true, ...setup } = {}) {
  await using cleanup = new AsyncDisposableStack();
  const node = cleanup.use(await nodeGroup()).add("private@localhost", setup);
  if (started) await node.start();
  const owned = cleanup.move();
  return { ...node, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
