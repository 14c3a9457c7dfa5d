import { nodeGroup } from "./broker_nodes.js";

const NAMES = ["one@localhost", "two@localhost", "three@localhost"];

/**
 * Three clustered nodes without plugins. Each has the controls of a `privateBroker`, and `url`
 * lists them all, as AMQP_URL does. `config` holds further lines for every rabbitmq.conf.
 */
export async function cluster({ config = [], advanced } = {}) {
  await using cleanup = new AsyncDisposableStack();
  const group = cleanup.use(await nodeGroup());
  const nodes = [];
  // One at a time, each told only of those before it: nodes that boot together can form two
  // clusters, and a node told of an absent peer spends seconds waiting for it.
  for (const [index, name] of NAMES.entries()) {
    const discovery = NAMES.slice(0, index + 1)
      .map((peer, n) => `cluster_formation.classic_config.nodes.${n + 1} = ${peer}`);
    const node = group.add(name, { config: [...discovery, ...config], advanced });
    await node.start();
    nodes.push(node);
  }
  const owned = cleanup.move();
  return {
    nodes,
    url: nodes.map(({ url }) => url).join(","),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
