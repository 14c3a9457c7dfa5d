import amqp from "amqplib";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";
import { ignoreMissing, managementApi } from "./broker_management.js";
import { sharedBroker } from "./broker_shared.js";

const EVERYTHING = { configure: ".*", write: ".*", read: ".*" };
const encode = encodeURIComponent;

/** An empty virtual host on the shared broker. Disposal deletes it, and the users added to it. */
export async function freshVhost() {
  const { port, managementPort, major } = await sharedBroker();
  const api = managementApi(managementPort);
  const name = `test-${crypto.randomUUID().slice(0, 13)}`;
  const urlFor = (user, password) =>
    `amqp://${encode(user)}:${encode(password)}@${LOOPBACK}:${port}/${name}`;
  const url = urlFor("guest", "guest");
  const users = [];

  await api("PUT", `/vhosts/${name}`, {});
  await api("PUT", `/permissions/${name}/guest`, EVERYTHING);

  // Without disable_stats, the list comes from statistics that lag behind.
  const connections = async () =>
    (await api("GET", "/connections?disable_stats=true")).filter(({ vhost }) => vhost === name);

  return {
    url,
    name,
    port,
    major,
    /** The HTTP API. Its counts and rates lag by seconds; definitions do not. */
    api,
    connections,
    /** Every queue as it is now. `messages` leaves out those delivered and not yet acked. */
    async queues() {
      return await withCounts(url, await api("GET", `/queues/${name}?disable_stats=true`));
    },
    /** Every binding but those that the default exchange has to each queue. */
    async bindings() {
      return (await api("GET", `/bindings/${name}`)).filter(({ source }) => source !== "");
    },
    /** Closes every connection from the broker's side (320), and returns how many there were. */
    async closeConnections() {
      const open = await connections();
      for (const connection of open) {
        const path = `/connections/${encode(connection.name)}?disable_stats=true`;
        await api("DELETE", path).catch(ignoreMissing);
      }
      return open.length;
    },
    /** Adds a login to this vhost. Each permission is a pattern of names, `.*` unless given. */
    async addUser({ password = "secret", ...permissions } = {}) {
      const user = `${name}-user${users.length}`;
      users.push(user);
      await api("PUT", `/users/${user}`, { password, tags: "" });
      await api("PUT", `/permissions/${name}/${user}`, { ...EVERYTHING, ...permissions });
      return { name: user, password, url: urlFor(user, password) };
    },
    async [Symbol.asyncDispose]() {
      await api("DELETE", `/vhosts/${name}`).catch(ignoreMissing);
      for (const user of users) await api("DELETE", `/users/${user}`).catch(ignoreMissing);
    },
  };
}

// A passive declaration asks the queue itself, where the HTTP API would report an old sample.
async function withCounts(url, queues) {
  const connection = await amqp.connect(url, { noDelay: true });
  connection.on("error", () => {});
  try {
    const counted = [];
    for (const { name, type, durable, exclusive, auto_delete, arguments: args } of queues) {
      const queue = { name, type, durable, exclusive, autoDelete: auto_delete, arguments: args };
      // Only its owner may ask an exclusive queue.
      const counts = exclusive ? {} : await countsOf(connection, name);
      if (counts) counted.push({ ...queue, ...counts });
    }
    return counted;
  } finally {
    await connection.close();
  }
}

async function countsOf(connection, name) {
  const channel = await connection.createChannel();
  channel.on("error", () => {});
  try {
    const { messageCount, consumerCount } = await channel.checkQueue(name);
    return { messages: messageCount, consumers: consumerCount };
  } catch (error) {
    // It may have been deleted since it was listed.
    if (error.code !== 404) throw error;
  }
}
