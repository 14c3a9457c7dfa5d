import { nodeGroup } from "./broker_nodes.js";
import { sharedBroker } from "./broker_shared.js";

export { freshVhost } from "./broker_vhost.js";
export { freePort } from "./free_port.js";

/** The major version of the RabbitMQ under test, such as 3 or 4. */
export async function brokerMajor() {
  return (await sharedBroker()).major;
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
