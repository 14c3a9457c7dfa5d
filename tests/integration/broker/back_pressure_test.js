import assert from "node:assert/strict";
import { destroy, listen } from "../../../host/broker/amqp/wire.ts";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { connect, openChannel } from "../../../host/broker/connection/connect.ts";
import { ConfirmChannel } from "../../../host/broker/publish/confirm_channel.ts";
import { readable } from "../../../host/message/bytes.ts";
import { encodeProperties } from "../../../host/message/properties.ts";
import { freshVhost } from "../../support/broker.js";
import { proxy } from "../../support/proxy.js";

const MB = 2 ** 20;

Deno.test("publishes wait for room in the socket, and then go in order", async () => {
  await using vhost = await freshVhost();
  await using network = await proxy(vhost);
  const model = await connect(parseAddresses(`${network.url}?heartbeat=0`)[0], "test");
  using _model = { [Symbol.dispose]: () => destroy(model) };
  const reader = await openChannel(model);
  await reader.assertQueue("q");
  const channel = new ConfirmChannel(model);
  const body = new Uint8Array(MB);
  const send = (n) => {
    const properties = encodeProperties({ messageId: String(n) });
    return channel.send({ exchange: "", routingKey: "q", mandatory: true, properties, body });
  };
  await send(0);

  network.freeze();
  const receipts = Array.from({ length: 40 }, (_, n) => send(n + 1));
  await new Promise((resolve) => setTimeout(resolve));
  const { writableLength } = model.connection.stream;
  assert.ok(writableLength <= 6 * MB, `${writableLength} bytes wait in the socket`);

  network.thaw();
  for (const receipt of receipts) assert.equal((await receipt).status, "confirmed");
  const ids = [];
  const all = Promise.withResolvers();
  listen(reader, {
    delivered: ({ properties }) =>
      ids.push(+readable(properties.messageId)) === 41 && all.resolve(),
  });
  await reader.consume("q", () => {}, { noAck: true });
  await all.promise;
  assert.deepEqual(ids, [...Array(41).keys()]);
});
