import { childrenOf, commandOf, isAlive } from "./processes.js";
import { environment, WARREN } from "./project.js";
import { until } from "./wait.js";

export { childrenOf, isAlive };

/** Starts `warren start` in `project`, and waits until it is ready unless `ready` is false. */
export async function startHost(project, url, options = {}) {
  const { command = "start", args = [], env = {}, ready = true, warren = WARREN } = options;
  // `through` is a command that becomes the host, such as taskset.
  const [program, ...before] = [...options.through ?? [], Deno.execPath()];
  const child = new Deno.Command(program, {
    args: [...before, ...warren, command, ...args],
    ...{ cwd: project.root, clearEnv: true, env: environment({ AMQP_URL: url, ...env }) },
    ...{ stdin: "null", stdout: "piped", stderr: "piped", detached: options.detached },
  }).spawn();

  const lines = [];
  const records = [];
  const read = async (stream) => {
    let partial = "";
    for await (const text of stream.pipeThrough(new TextDecoderStream())) {
      const complete = (partial + text).split("\n");
      partial = complete.pop();
      for (const line of complete) {
        lines.push(line);
        records.push(line.startsWith("{") ? JSON.parse(line) : { message: line });
      }
    }
  };
  let running = true;
  const exited = Promise.all([child.status, read(child.stdout), read(child.stderr)])
    .then(([status]) => status).finally(() => running = false);
  const signal = (name) => {
    try {
      child.kill(name);
    } catch {
      // It has ended already.
    }
    return exited;
  };

  const host = {
    pid: child.pid,
    /** Each line of its log: parsed if it is JSON, and else as `{ message }`. */
    records,
    /** Resolves with `{ code, signal }`. */
    exited,
    output: () => lines.join("\n"),
    /** The records that have each of `pattern`'s fields. A field may be a RegExp. */
    find: (pattern) => records.filter((record) => matches(record, pattern)),
    /** Waits for the `count`th such record. */
    logged(pattern, count = 1) {
      const what = () => `${Deno.inspect(pattern)} in:\n${lines.slice(-40).join("\n")}`;
      return until(what, () => {
        const record = host.find(pattern)[count - 1];
        if (!record && !running) throw new Error(`The host ended without logging ${what()}`);
        return record;
      });
    },
    /** Where its admin server listens, such as "http://127.0.0.1:7070". */
    admin: async () =>
      /http:\S+\d/.exec((await host.logged({ message: /probes and metrics/ })).message)[0],
    children: () => childrenOf(child.pid),
    /** The process ids of its workers. */
    workers: () => childrenOf(child.pid).filter((pid) => commandOf(pid).includes("runtime/main.")),
    /** Kills its present workers, and waits until they have gone. */
    async killWorkers() {
      const workers = host.workers();
      for (const pid of workers) {
        try {
          Deno.kill(pid, "SIGKILL");
        } catch {
          // It has ended already.
        }
      }
      await until("the workers to go", () => !host.children().some((pid) => workers.includes(pid)));
    },
    signal,
    stop: () => signal("SIGTERM"),
    kill: () => signal("SIGKILL"),
    [Symbol.asyncDispose]: () => signal("SIGKILL"),
  };
  try {
    if (ready) await host.logged({ message: /Ready: / });
    return host;
  } catch (error) {
    await host.kill();
    throw error;
  }
}

function matches(record, pattern) {
  return Object.entries(pattern).every(([field, expected]) =>
    expected instanceof RegExp ? expected.test(record[field] ?? "") : record[field] === expected
  );
}
