import { join } from "node:path";
import {
  LOOPBACK,
  nodeEnvironment,
  startEpmd,
  startNode,
} from "../../host/cli/local_broker/mod.ts";
import { tempFolder } from "./broker_folder.js";
import { testInstallation } from "./broker_version.js";
import { freePort } from "./free_port.js";
import { run } from "./programs.js";

/** A place for nodes that can see each other. Disposal kills them and removes their data. */
export async function nodeGroup() {
  const installation = await testInstallation();
  await using cleanup = new AsyncDisposableStack();
  const folder = cleanup.use(await tempFolder());
  const epmd = cleanup.adopt(
    await startEpmd(installation, folder.path),
    (epmd) => epmd.stop(),
  );
  const shared = { installation, epmdPort: epmd.port, cookie: crypto.randomUUID() };
  const owned = cleanup.move();
  return {
    /** Adds a node, not yet started. `advanced` holds settings that rabbitmq.conf lacks. */
    add(name, { config, advanced = {}, plugins, port = freePort() } = {}) {
      const setup = {
        ...shared,
        name,
        config,
        plugins,
        port,
        distributionPort: freePort(),
        folder: join(folder.path, name),
        throwaway: true,
      };
      Deno.mkdirSync(setup.folder);
      const terms = Object.entries(advanced).map(([key, value]) => `{${key}, ${value}}`);
      Deno.writeTextFileSync(join(setup.folder, "advanced.config"), `[{rabbit, [${terms}]}].\n`);
      return owned.adopt(controls(setup), (node) => node.kill());
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

function controls(setup) {
  let running;
  const end = async (signal) => {
    const node = await running?.catch(() => undefined);
    await node?.end(signal);
    running = undefined;
  };
  const ctl = (...args) =>
    run(join(setup.installation.scripts, "rabbitmqctl"), ["--quiet", ...args.map(String)], {
      clearEnv: true,
      cwd: setup.folder,
      // Each rabbitmqctl is a node too. By default all on the machine share eleven ports.
      env: { ...nodeEnvironment(setup), RABBITMQ_CTL_DIST_PORT_MIN: String(freePort()) },
    });
  return {
    name: setup.name,
    port: setup.port,
    url: `amqp://guest:guest@${LOOPBACK}:${setup.port}`,
    /** Resolves when the node accepts connections, on the same port and with the same data. */
    start: async () => void await (running ??= startNode(setup)),
    /** A clean shutdown. Clients see a forced close (320), or a reset that overtakes it. */
    stop: () => end("TERM"),
    kill: () => end("KILL"),
    /** Runs rabbitmqctl and returns its output. */
    ctl,
    /** Raises or clears the memory alarm, which blocks every connection that publishes. */
    alarm: async (on) => void await ctl("set_vm_memory_high_watermark", on ? "0.000001" : "0.4"),
  };
}
