/** How `dev` and the tests get a real RabbitMQ, on loopback only. */

export { canRunContainer, startContainer } from "./container.ts";
export { devBroker, type LocalBroker, localBroker } from "./dev_broker.ts";
export { startEpmd } from "./epmd.ts";
export { ensureInstalled, type Program } from "./install.ts";
export { findInstallation, type Installation, systemInstallation } from "./installation.ts";
export { startNode } from "./node.ts";
export { nodeEnvironment, type NodeSetup } from "./node_setup.ts";
export { freePort, isFree, LOOPBACK, speaksAmqp } from "./ports.ts";
export { which } from "./search_path.ts";
