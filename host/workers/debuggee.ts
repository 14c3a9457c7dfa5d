// One worker that runs with Deno's inspector, and the debuggers that are attached to it.

/** The port is of Deno's choice. Only stderr tells its secret path, so no debugger bypasses the host. */
export const INSPECT_FLAGS: string[] = ["--inspect=127.0.0.1:0", "--inspect-publish-uid=stderr"];

const LISTENING = /^Debugger listening on (ws:\/\/127\.0\.0\.1:\d+\/\S+)/;
const CHATTER = /^(Debugger (listening|session) |Visit chrome:\/\/inspect|Program finished\.)/;

/** The start of a message of the DevTools protocol that is an event, with its name. */
const EVENT = /^\{"method":"([\w.]+)"/;

export class Debuggee {
  /** A debugger that watches for targets attaches again when it sees a new id. */
  readonly id: string = crypto.randomUUID();
  readonly #address = Promise.withResolvers<string>();
  /** The sessions that hold the worker at a breakpoint. */
  readonly #pausing = new Set<WebSocket>();
  #resumedAt = -Infinity;

  get paused(): boolean {
    return this.#pausing.size > 0;
  }

  /** Milliseconds since it was last at a breakpoint. */
  get runningFor(): number {
    return this.paused ? 0 : performance.now() - this.#resumedAt;
  }

  /** True if this line of stderr is the inspector's, and so is not for the log. */
  takeLine(line: string): boolean {
    const [, address] = LISTENING.exec(line) ?? [];
    if (address) this.#address.resolve(address);
    return CHATTER.test(line);
  }

  /** `stderr` without the inspector's lines, one of which has the secret path. */
  withoutOwnLines(stderr: string): string {
    return stderr.split("\n").filter((line) => !CHATTER.test(line)).join("\n");
  }

  /** Passes messages between a debugger and the worker, until either has gone. */
  async relay(client: WebSocket): Promise<void> {
    const early: string[] = [];
    client.onmessage = ({ data }) => early.push(data);
    const clientClosed = new Promise((resolve) => client.onclose = resolve);
    const address = new URL(await this.#address.promise);
    // Stated, or Deno would follow the host's HTTP_PROXY even to loopback.
    const proxy = { transport: "tcp", hostname: address.hostname, port: +address.port } as const;
    using direct = Deno.createHttpClient({ proxy });
    // The dashboard brings in the browser's types, whose WebSocket takes no options.
    const worker: WebSocket = Reflect.construct(WebSocket, [address, { client: direct }]);

    const resumed = (): void => {
      if (this.#pausing.delete(worker)) this.#resumedAt = performance.now();
    };
    const toWorker = (data: string): void => {
      // V8 resumes at this, and sends no event.
      if (/"method"\s*:\s*"Debugger\.disable"/.test(data)) resumed();
      if (worker.readyState === WebSocket.OPEN) worker.send(data);
    };
    worker.onopen = () => {
      early.forEach(toWorker);
      client.onmessage = ({ data }) => toWorker(data);
    };
    worker.onmessage = ({ data }) => {
      const [, event] = EVENT.exec(data) ?? [];
      if (event === "Debugger.paused") this.#pausing.add(worker);
      if (event === "Debugger.resumed") resumed();
      if (client.readyState === WebSocket.OPEN) client.send(data);
      // A worker that exits waits until its debuggers have left.
      if (event === "Runtime.executionContextDestroyed" && /Id":1\b/.test(data)) worker.close();
    };
    await Promise.race([clientClosed, new Promise((resolve) => worker.onclose = resolve)]);
    worker.onmessage = null;
    resumed();
    worker.close();
    client.close();
  }
}
