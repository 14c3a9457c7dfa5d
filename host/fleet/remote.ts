// The hosts as a command sees them. It has heard no heartbeats, so it asks the whole vhost.

import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import { senderOf } from "../broker/delay/delay.ts";
import { HostQueue } from "../broker/fleet/host_queue.ts";
import { changePause } from "./pauses.ts";
import { decode } from "./protocol.ts";
import { type Answer, Asker } from "./questions.ts";
import { REPORT, type Report, reportSchema } from "./report.ts";

/** How long hosts have to report, in milliseconds. */
const TIMEOUT = 2000;

export class RemoteFleet {
  readonly #queue: HostQueue;
  readonly #asker: Asker;

  /** Its queue ends with the session. */
  static async open(session: Session): Promise<RemoteFleet> {
    const asker = new Asker();
    const queue = await HostQueue.open(session, session, false, (body) => {
      const message = decode(body);
      if (message?.kind === "answer") asker.receive(message);
    }).catch((error) => {
      throw new Error(`Cannot reach the hosts: ${replyText(error)}`);
    });
    return new RemoteFleet(queue, asker);
  }

  private constructor(queue: HostQueue, asker: Asker) {
    this.#queue = queue;
    this.#asker = asker;
  }

  /**
   * The reports of the hosts that answer, by name. Unless it is to wait for `all`, it stops at the
   * hosts of its own login and those that they know of.
   */
  async reports(all: boolean): Promise<Report[]> {
    const reportsIn = (answers: Answer<Report>[]): Report[] =>
      answers.flatMap(({ value }) => value ?? []);
    const question = { topic: REPORT, schema: reportSchema, timeout: TIMEOUT };
    const answers = await this.#asker.askAll(this.#queue, question, (answers) => {
      const own = this.ofOwnProject(reportsIn(answers));
      const heard = new Set(answers.map(({ host }) => host));
      return !all && own.length > 0 &&
        own.every(({ peers }) => peers.every(({ name, gone }) => gone || heard.has(name)));
    });
    return reportsIn(answers).sort((a, b) => a.heartbeat.name < b.heartbeat.name ? -1 : 1);
  }

  /** Those of the hosts that have this command's login, and of their peers. */
  ofOwnProject(reports: readonly Report[]): Report[] {
    const login = senderOf(this.#queue.session);
    const own = reports.filter(({ heartbeat }) => heartbeat.login === login);
    const peers = new Set(own.flatMap(({ peers }) => peers.map(({ name }) => name)));
    return reports.filter((report) => own.includes(report) || peers.has(report.heartbeat.name));
  }

  /** Resolves with those of `hosts` that have not confirmed the change. */
  async setPaused(
    queues: readonly string[],
    paused: boolean,
    hosts: readonly string[],
  ): Promise<string[]> {
    const silent = (answers: Answer<unknown>[]): string[] =>
      hosts.filter((name) => !answers.some(({ host, error }) => host === name && !error));
    const notice = await changePause(this.#queue.session, this.#queue, queues, paused);
    const complete = (answers: Answer<unknown>[]): boolean => silent(answers).length === 0;
    return silent(await this.#asker.askAll(this.#queue, notice, complete));
  }
}
