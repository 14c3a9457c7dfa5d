// The debugger port of `dev --inspect`. The host holds it, and not a worker, so that its address
// outlasts edits and crashes, and so that the host sees when the worker is at a breakpoint.

import type { Debuggee } from "./debuggee.ts";

const LOOPBACK = "127.0.0.1";

/** A web page can point a name of its own at loopback, and would then be allowed to read replies. */
const LOOPBACK_NAMES = [LOOPBACK, "localhost", "[::1]"];

export class Inspector implements AsyncDisposable {
  /** The function whose worker is inspected. */
  readonly name: string;
  readonly #server: Deno.HttpServer<Deno.NetAddr>;
  /** Any web page may open a WebSocket to loopback, so the path is a secret. */
  readonly #path = `/ws/${crypto.randomUUID()}`;
  readonly #clients = new Set<WebSocket>();
  readonly #closed = new AbortController();
  /** The newest last. The others still drain. */
  #debuggees: Debuggee[] = [];

  constructor(name: string, port: number) {
    this.name = name;
    const options = { hostname: LOOPBACK, port, signal: this.#closed.signal, onListen(): void {} };
    this.#server = Deno.serve(options, (request) => this.#answer(request));
  }

  get url(): string {
    return `ws://${LOOPBACK}:${this.#server.addr.port}${this.#path}`;
  }

  /** Each address that leads to the port. Deno checks a host name by the address it resolves to. */
  get addresses(): string[] {
    return [LOOPBACK, "0.0.0.0"].map((host) => `${host}:${this.#server.addr.port}`);
  }

  /** A debugger that attaches from now on gets `debuggee`, until it has `exited`. */
  offer(debuggee: Debuggee, exited: Promise<unknown>): void {
    this.#debuggees.push(debuggee);
    exited.then(() => this.#debuggees = this.#debuggees.filter((other) => other !== debuggee));
  }

  /** Detaches every debugger, which lets a paused worker go on. */
  close(): void {
    for (const client of this.#clients) client.close();
    this.#closed.abort();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.close();
    await this.#server.finished;
  }

  #answer(request: Request): Response {
    const { hostname, pathname, host } = new URL(request.url);
    if (!LOOPBACK_NAMES.includes(hostname)) return new Response("Use localhost", { status: 403 });
    const debuggee = this.#debuggees.at(-1);
    if (pathname === "/json/version") {
      const { deno, v8 } = Deno.version;
      return Response.json({
        "Browser": `Deno/${deno}`,
        "Protocol-Version": "1.3",
        "V8-Version": v8,
      });
    }
    if (pathname === "/json" || pathname === "/json/list") {
      return Response.json(debuggee ? [this.#describe(debuggee, host)] : []);
    }
    if (pathname !== this.#path || request.headers.get("upgrade")?.toLowerCase() !== "websocket") {
      return new Response("Not found", { status: 404 });
    }
    if (!debuggee) return new Response(`${this.name} has no worker just now`, { status: 503 });
    const { socket, response } = Deno.upgradeWebSocket(request, { idleTimeout: 0 });
    this.#clients.add(socket);
    socket.onopen = () => debuggee.relay(socket);
    socket.addEventListener("close", () => this.#clients.delete(socket));
    return response;
  }

  /** A target, as Deno and Node list theirs. */
  #describe({ id }: Debuggee, host: string): object {
    const address = host + this.#path;
    return {
      id,
      type: "node",
      title: `warren: ${this.name}`,
      description: "warren",
      url: "file://",
      webSocketDebuggerUrl: `ws://${address}`,
      devtoolsFrontendUrl: `devtools://devtools/bundled/js_app.html?ws=${address}&v8only=true`,
    };
  }
}
