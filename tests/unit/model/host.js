// The real path of one function's messages, from its subscription to its acks, with no worker.

import { getLogger } from "@logtape/logtape";
import { sleep } from "../../../host/async/sleep.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { adoptDelayQueues } from "../../../host/broker/delay/delay_queues.ts";
import { topologyOf } from "../../../host/broker/topology/topology.ts";
import { toSettings } from "../../../host/config/to_settings.ts";
import { Stats } from "../../../host/dispatch/stats.ts";
import { WaitGraph } from "../../../host/dispatch/wait_graph.ts";
import { Intake } from "../../../host/endpoint/intake.ts";
import { readable } from "../../../host/message/bytes.ts";
import { finalFailure, retryableFailure } from "../../../host/message/outcome.ts";
import { StoreSession } from "../../../host/store/store_session.ts";

export const inputOf = ({ body }) => JSON.parse(readable(body));

/** What the function makes of a message, by the `kind` in its body. */
function outcomeOf({ message, attempt }, random) {
  const { kind } = inputOf(message);
  if (kind === "doomed") return { kind: "failed", failure: finalFailure("bad_input", "No") };
  if (kind === "hopeless" || (kind === "flaky" && attempt < 3)) {
    return { kind: "failed", failure: retryableFailure("failed", "Not now") };
  }
  const content = () => ({ properties: {}, body: message.body });
  // The name "loading" is that of a function which has not always loaded yet.
  const target = kind === "early" && attempt === 1 && random() < 0.8 ? "loading" : "results";
  return { kind: "returned", reply: content(), publications: [{ ...content(), target, delay: 0 }] };
}

/**
 * What follows a final failure: the hook publishes the input to "hooked", and a task's follow-up to
 * "followed". The follow-up is often withdrawn, since the failure may have taken the last worker.
 */
function afterFailure({ method, message: { body } }, random) {
  const to = (target) => [{ properties: {}, body, target, delay: 0 }];
  if (method === "fail") return { kind: "returned", publications: to("hooked") };
  if (random() < 0.3) return { kind: "withdrawn" };
  return { kind: "returned", reports: [], publications: to("followed") };
}

/** A slow call ignores its signal. Now and then a call is withdrawn, as when no worker can start. */
function pool({ ordered }, random, onRun) {
  return {
    warm: () => Promise.resolve(),
    async run(job) {
      if (job.signal.aborted || random() < 0.01) return { kind: "withdrawn" };
      if (job.method === "fail" || job.method === "follow_up") return afterFailure(job, random);
      const tasks = job.items ?? [job];
      const inputs = tasks.map(({ message }) => inputOf(message));
      if (job.method === "keys") {
        await sleep(random() * 20);
        return { kind: "returned", keys: { order: inputs[0].key } };
      }
      if (inputs.some(({ kind }) => kind === "faulty") && random() < 0.5) {
        throw new Error("A fault of the host's own");
      }
      using _running = onRun(inputs, ordered);
      await sleep(inputs.some(({ kind }) => kind === "slow") ? 25_000 : random() * 30);
      const outcomes = tasks.map((task) => outcomeOf(task, random));
      return job.items ? { kind: "returned", outcomes } : outcomes[0];
    },
  };
}

export function startHost({ name, config: all, connect, store: location, random, onRun }) {
  const { onFailure = false, ...config } = all;
  let [session, stopped] = [undefined, false];
  const broker = {
    async session(signal) {
      while (!session || session.signal.aborted) {
        signal.throwIfAborted();
        await sleep(50, signal);
        if (stopped || (session && !session.signal.aborted)) continue;
        session = new Session({ vhost: "/", username: "guest" }, name, connect(), connect());
        session.declare = session.borrowConnection = session.borrow;
        adoptDelayQueues(session);
      }
      return session;
    },
  };
  const store = new StoreSession(location, name);
  const host = {
    ...{ name, broker, store, waits: new WaitGraph(), calleesOf: () => [], exchanges: () => [] },
    resolve: (target) =>
      target === "loading" ? Promise.reject(new Error("Not loaded")) : Promise.resolve(target),
  };
  const [stats, log] = [new Stats(), getLogger("model")];
  const versionOf = (concurrency) => {
    const settings = toSettings("f", { ...config, concurrency }, { onFailure, onStop: false });
    const topology = topologyOf(settings, name);
    return { host, settings, topology, stats, log, file: "f", pool: pool(settings, random, onRun) };
  };
  let version = versionOf(config.concurrency);
  const intake = new Intake(() => version, { checkSameStore: () => Promise.resolve() }, () => {});
  return {
    intake,
    cut: () => session?.end(),
    edit(concurrency) {
      version = versionOf(concurrency);
      intake.update();
    },
    async stop() {
      intake.stopConsuming();
      await intake.cancelled();
      intake.stop();
      await intake.drain();
      stopped = true;
      await session?.close();
      await store.close();
    },
  };
}
