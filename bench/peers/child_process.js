// The least that it can cost to run a handler in another process: amqplib by hand, on Deno, passes
// each body to a child as one line, and publishes the line that comes back. It has no timeouts,
// retries or metrics, and takes only JSON without line ends.

import { Buffer } from "node:buffer";
import amqp from "amqplib";
import { prefetch, queue, ready, url, work } from "./task.js";

const decoder = new TextDecoder();
const encoder = new TextEncoder();

/** Gives `take` the whole lines of each read. */
async function readLines(socket, take) {
  const buffer = new Uint8Array(2 ** 16);
  let partial = "";
  for (let count; (count = await socket.read(buffer)) !== null;) {
    const lines = (partial + decoder.decode(buffer.subarray(0, count))).split("\n");
    partial = lines.pop();
    take(lines);
  }
}

/** Gives a function that sends a line. The lines of one tick share a write. */
function lineWriter(socket) {
  let unsent = "";
  let written = Promise.resolve();
  const flush = async () => {
    let bytes = encoder.encode(unsent);
    unsent = "";
    while (bytes.length > 0) bytes = bytes.subarray(await socket.write(bytes));
  };
  return (line) => {
    if (unsent === "") written = written.then(flush);
    unsent += `${line}\n`;
  };
}

async function runChild(path) {
  const socket = await Deno.connect({ transport: "unix", path });
  const send = lineWriter(socket);
  await readLines(socket, (lines) => {
    for (const line of lines) send(JSON.stringify(work(JSON.parse(line))));
  });
}

async function runParent() {
  const folder = Deno.makeTempDirSync();
  const path = `${folder}/socket`;
  const listener = Deno.listen({ transport: "unix", path });
  const args = ["run", "-A", "--no-config", "--node-modules-dir=manual", import.meta.filename];
  new Deno.Command(Deno.execPath(), { args: [...args, Deno.args[0], path] }).spawn();
  const socket = await listener.accept();
  Deno.removeSync(folder, { recursive: true });

  const connection = await amqp.connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const [send, running] = [lineWriter(socket), []];
  await channel.prefetch(prefetch);
  await channel.consume(queue, (message) => {
    running.push(message);
    send(message.content.toString());
  });
  ready();
  await readLines(socket, (lines) => {
    for (const line of lines) {
      const message = running.shift();
      const { contentType, correlationId, replyTo } = message.properties;
      channel.sendToQueue(replyTo, Buffer.from(line), { contentType, correlationId }, (error) => {
        if (error) channel.nack(message);
        else channel.ack(message);
      });
    }
  });
}

await (Deno.args[1] ? runChild(Deno.args[1]) : runParent());
