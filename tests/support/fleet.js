import assert from "node:assert/strict";
import { Broker } from "../../host/broker/connection/broker.ts";
import { Fleet } from "../../host/fleet/mod.ts";

/** A member of the fleet in the test's own process, which serves no function. */
export async function observer(url, name = "observer") {
  const broker = new Broker(url, name);
  await broker.open(false);
  const fleet = new Fleet({ name, broker }, new Map(), "");
  await fleet.join();
  return {
    fleet,
    broker,
    /** The state of one function on each host that has it, sorted. */
    async states(name) {
      const view = (await fleet.functions()).find((view) => view.name === name);
      return view?.hosts.map(({ state }) => state).sort() ?? [];
    },
    [Symbol.asyncDispose]: () => fleet.leave().then(() => broker.close()),
  };
}

/** Runs a `warren` command in `project` that must succeed, and resolves with its output. */
export async function succeed(project, url, ...args) {
  const { code, stdout, stderr } = await project.run(args, { env: { AMQP_URL: url } });
  assert.equal(code, 0, stderr);
  return stdout;
}

export async function statusOf(project, url, ...args) {
  return JSON.parse(await succeed(project, url, "status", "--json", ...args));
}
