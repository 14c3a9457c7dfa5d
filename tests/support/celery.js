import { Buffer } from "node:buffer";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { need, PYTHON } from "./programs.js";

/**
 * The message that Celery 5.2's `send_task(name, args, kwargs)` publishes, for amqplib:
 * `channel.sendToQueue(queue, body, properties)`. A test compares it with a captured one. The result
 * comes to `replyTo`, with the task's id as its `correlationId`.
 */
export function taskMessage(name, args = [], kwargs = {}, options = {}) {
  const { id = crypto.randomUUID(), replyTo = crypto.randomUUID(), headers, embed } = options;
  const follows = { callbacks: null, errbacks: null, chain: null, chord: null, ...embed };
  return {
    body: Buffer.from(JSON.stringify([args, kwargs, follows])),
    properties: {
      contentType: "application/json",
      contentEncoding: "utf-8",
      deliveryMode: 2,
      priority: 0,
      correlationId: id,
      replyTo,
      headers: {
        ...{ lang: "py", task: name, id, shadow: null, eta: null, expires: null, group: null },
        ...{ group_index: null, retries: 0, timelimit: [null, null], root_id: id, parent_id: null },
        // Celery cuts these descriptions of the arguments short too.
        argsrepr: JSON.stringify(args).slice(0, 1024),
        kwargsrepr: JSON.stringify(kwargs).slice(0, 1024),
        origin: "gen1@localhost",
        ignore_result: false,
        ...headers,
      },
    },
  };
}

/**
 * One Python process, with the apps of celery_apps.py and a worker for the queue `python`. The result
 * runs the body of a Python function there, in a thread of its own, and gives what that returns.
 */
export async function celery(url) {
  await need("celery");
  const child = new Deno.Command(PYTHON, {
    args: ["-B", `${import.meta.dirname}/celery_apps.py`, url],
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  const input = child.stdin.getWriter();
  const calls = [];
  const reading = (async () => {
    for await (const line of createInterface({ input: Readable.fromWeb(child.stdout) })) {
      const { id, value, error } = JSON.parse(line);
      if (error) calls[id].reject(new Error(error));
      else calls[id].resolve(value);
    }
    for (const { reject } of calls) reject(new Error("Python has ended"));
  })();
  const python = async (code) => {
    const id = calls.push(Promise.withResolvers()) - 1;
    await input.write(Buffer.from(`${JSON.stringify({ id, code })}\n`));
    return await calls[id].promise;
  };
  return Object.assign(python, {
    async [Symbol.asyncDispose]() {
      await input.close();
      await Promise.all([child.status, reading]);
    },
  });
}
