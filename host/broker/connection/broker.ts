import { EventEmitter, once } from "node:events";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../../api/errors.ts";
import { whenAborted } from "../../async/abort.ts";
import { AGAIN, backoffDelay, retry } from "../../async/retry.ts";
import { sleep } from "../../async/sleep.ts";
import { Disconnected } from "../publish/confirm_channel.ts";
import { type Address, describeAddress, parseAddresses } from "./address.ts";
import { ConnectError } from "./connect.ts";
import { Session } from "./session.ts";

const log = getLogger(["warren", "broker"]);

/** Keeps a session open to one node of a cluster, and opens another whenever that one ends. */
export class Broker {
  readonly #addresses: Address[];
  readonly #name: string;
  readonly #closed = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #session?: Session;
  #turn = 0;

  /** Throws if `urls` is not valid. `name` is what the broker's own tools show. */
  constructor(urls: string, name: string) {
    this.#addresses = parseAddresses(urls);
    this.#name = name;
  }

  /** The session, if there is one at the moment. */
  get current(): Session | undefined {
    return this.#session?.signal.aborted ? undefined : this.#session;
  }

  /**
   * Resolves at the first connection, and stays connected from then on. Rejects if the broker
   * refuses the login. An unreachable broker is waited for if `waits`, and is an error otherwise.
   */
  async open(waits: boolean): Promise<void> {
    await this.#connect((error) => error.rejected || !waits);
    this.#stayConnected();
  }

  /** Waits for a session. */
  async session(signal?: AbortSignal): Promise<Session> {
    while (!this.current) {
      this.#closed.signal.throwIfAborted();
      await once(this.#changes, "change", { signal });
    }
    return this.current;
  }

  /** Runs `work`. If it fails because its session ended, runs it again on the next session. */
  async withSession<Result>(
    work: (session: Session) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    while (true) {
      const session = await this.session(signal);
      try {
        return await work(session);
      } catch (error) {
        if (!session.signal.aborted) throw error;
      }
    }
  }

  /** Closes the session, and waits for the broker's answer until `deadline` aborts. */
  async close(deadline: AbortSignal = AbortSignal.timeout(2000)): Promise<void> {
    this.#closed.abort(new Disconnected("the connection was closed"));
    this.#changes.emit("change");
    await Promise.race([this.current?.close(), whenAborted(deadline)]);
    this.#session?.end();
  }

  async #stayConnected(): Promise<void> {
    while (this.#session && !this.#closed.signal.aborted) {
      const { signal, address } = this.#session;
      await whenAborted(signal);
      await sleep(backoffDelay(0), this.#closed.signal);
      if (this.#closed.signal.aborted) return;
      log.warn("Lost the connection to {broker}: {cause}", {
        broker: describeAddress(address),
        cause: messageOf(signal.reason),
      });
      await this.#connect(() => false);
    }
  }

  async #connect(isFinal: (error: ConnectError) => boolean): Promise<void> {
    const logged = new Set<string>();
    const { signal } = this.#closed;
    await retry(signal, async () => {
      const errors: ConnectError[] = [];
      while (errors.length < this.#addresses.length) {
        const address = this.#addresses[this.#turn++ % this.#addresses.length];
        try {
          return this.#adopt(await Session.open(address, this.#name));
        } catch (error) {
          errors.push(error instanceof ConnectError ? error : new ConnectError(`${error}`, false));
        }
      }
      const final = errors.find((error) => error.rejected && isFinal(error)) ??
        errors.find(isFinal);
      if (final) throw final;
      for (const { message } of errors) {
        if (!logged.has(message)) {
          log.warn("{cause}. Trying again until it works", { cause: message });
        }
        logged.add(message);
      }
      return AGAIN;
    }, { longest: 2000 }).catch((error) => {
      if (!signal.aborted) throw error;
    });
  }

  #adopt(session: Session): void {
    if (this.#closed.signal.aborted) return session.end();
    log.info("Connected to {broker}", { broker: describeAddress(session.address) });
    this.#session = session;
    this.#changes.emit("change");
  }
}
