import { open } from "./stores.js";
import { until } from "./wait.js";

/** Helps a test to start, notify and look at the runs of a scene. `setting` is its WARREN_STORE. */
export async function runsOf({ peer, project, vhost }, setting) {
  const store = await open(setting ?? `sqlite:${project.path(".warren/store.sqlite")}`);
  await store.heartbeat("test", 1);
  const name = decodeURIComponent(new URL(vhost.url).pathname.slice(1));
  const scopeOf = (flow) => `${encodeURIComponent(name)}:${flow}`;
  const read = async (flow, id) => {
    const { row } = await store.journal.read({ scope: scopeOf(flow), id }, []) ?? {};
    return row && { ...row, ...JSON.parse(row.details) };
  };
  return {
    read,
    /** Waits until a run is in `state` and no host has it, and gives its row and details. */
    reaches: (flow, id, state) =>
      until(`${flow} ${id} to be ${state}`, async () => {
        const run = await read(flow, id);
        return run?.state === state && !run.owner && run;
      }),
    /** Resolves with the reply, which comes at the run's end. */
    start: (flow, id, input = {}) => peer.call(flow, { id, ...input }, { messageId: id }),
    notify: (flow, id, event, value = {}, properties = {}) =>
      peer.send(flow, value, {
        headers: { "warren-run": id, "warren-event": event },
        ...properties,
      }),
    /** `action` is "cancel" or "retry". */
    control: (flow, id, action) =>
      peer.call(flow, "", { headers: { "warren-run": id, "warren-control": action } }),
    [Symbol.asyncDispose]: () => store.close(),
  };
}
