import { join } from "node:path";
import { checkoutImports } from "../../support/checkout_imports.js";
import { CONTROLLED } from "../../support/controls.js";
import { startHost } from "../../support/host.js";
import { peer } from "../../support/peer.js";
import { postgres } from "../../support/postgres.js";
import { project, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";

/** The arguments for a host that runs `file` first. */
export const preloading = (file) => WARREN.toSpliced(1, 0, `--preload=${file}`);

/** Two hosts, each of which reaches every node through a proxy, and what else `scenario` needs. */
export async function buildWorld(nodes, scenario, cleanup) {
  const { functions, schema, warren } = scenario;
  const files = cleanup.use(await project());
  for (const parent of [import.meta.dirname, scenario.folder]) {
    for (const { name } of Deno.readDirSync(join(parent, "functions"))) {
      files.write(`functions/${name}`, Deno.readFileSync(join(parent, "functions", name)));
    }
  }
  const database = schema && cleanup.use(await postgres({ settings: { max_connections: 300 } }));
  if (database) {
    await database.query(schema);
    equip(files, { DATABASE_URL: database.url, ...scenario.env });
  }
  const proxies = [];
  for (const node of nodes) proxies.push(cleanup.use(await proxy(node)));
  const env = { ...CONTROLLED, WARREN_STORE: database?.url };
  const start = async (index) => {
    const urls = proxies.map((_, n) => proxies[(n + index) % proxies.length].url);
    return cleanup.use(await startHost(files, urls.join(","), { warren, env }));
  };
  await using setup = await peer(nodes.at(-1).url);
  for (const queue of scenario.queues) {
    await setup.channel.assertQueue(queue, { arguments: { "x-queue-type": "quorum" } });
  }
  return {
    ...{ nodes, proxies, files, database, functions, start, edition: 0, purged: 0 },
    hosts: [await start(0), await start(1)],
    witnessedBytes: () => Deno.statSync(files.path("witnessed")).size,
    /** What the functions have told functions/_witness.js, oldest first. */
    witnessed: () =>
      Deno.readTextFileSync(files.path("witnessed")).split("\n").slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}

/** Lets the functions import pg, read `variables` and write to the witness's file. */
function equip(files, variables) {
  const { "deno.json": config, "deno.lock": lock } = checkoutImports();
  const permissions = { "*": { write: ["./witnessed"] } };
  files.write("deno.json", { ...config, warren: { permissions } });
  files.write("deno.lock", lock);
  files.write("witnessed", "");
  const lines = Object.entries({ ...variables, WITNESSED: files.path("witnessed") });
  files.write("functions/.env", lines.map(([name, value]) => `${name}=${value}\n`).join(""));
}
