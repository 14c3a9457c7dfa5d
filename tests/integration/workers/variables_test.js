import assert from "node:assert/strict";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const variableScene = shared(async (use) => {
  const READS = source(`(name) => [process.env[name] ?? null, Deno.env.has(name)]`);
  const permissions = {
    granted: { env: ["HOST", "PASSWORD", "BUILT"] },
    plain: { env: ["OTHER"] },
    denied: { env: { deny: ["STAGE"] } },
  };
  const fixture = use(
    await scene({
      "deno.json": { warren: { permissions } },
      ".env": "BUILT=${STAGE}-1",
      "functions/.env": "HOST=local\nURL=pg://${HOST}/shop\nLOGIN=me:${PASSWORD}\nDSN=${LOGIN}@db",
      ...Object.fromEntries(
        Object.keys(permissions).map((name) => [`functions/${name}.js`, READS]),
      ),
      "functions/top.js": source(
        "() => stage",
        {},
        `const stage = Deno.env.get("STAGE") ?? "prod";`,
      ),
    }, {
      env: { STAGE: "staging", HOST: "remote", PASSWORD: "hunter2", OTHER: "o", TERM: "dumb" },
    }),
  );
  const read = async (name, variable) => (await fixture.peer.call(name, variable)).json[0];
  const warnings = (name) => fixture.host.find({ function: name, event: "not_granted" });
  return { ...fixture, read, warnings };
});

Deno.test("${NAME} expands from what that function sees", async () => {
  const { read } = await variableScene();
  assert.equal(await read("granted", "URL"), "pg://remote/shop");
  assert.equal(await read("granted", "DSN"), "me:hunter2@db");
  assert.equal(await read("granted", "BUILT"), "staging-1");
  assert.equal(await read("plain", "URL"), "pg://local/shop");
});

Deno.test("an ungranted variable is warned of once, with a grant that works", async () => {
  await using fixture = await variableScene.take();
  const { host, peer, project, read, warnings } = fixture;
  assert.equal((await peer.call("top")).text, "prod");
  for (const variable of ["STAGE", "STAGE", "UNSET", "TERM"]) await read("plain", variable);
  await read("denied", "STAGE");
  await host.logged({ function: "plain", level: "warn", message: /read STAGE.*not granted/ });
  await host.killWorkers();
  for (const variable of ["STAGE", "AMQP_URL", "DSN"]) {
    assert.equal(await read("plain", variable), null);
  }
  await host.logged({ function: "plain", message: /read AMQP_URL.*every function's reach$/ });
  await host.logged({ function: "plain", message: /read DSN.*refers to PASSWORD/ });
  const counts = ["plain", "top", "denied", "granted"].map((name) => warnings(name).length);
  assert.deepEqual(counts, [3, 1, 0, 0]);
  assert.doesNotMatch(host.output(), /hunter2|staging/);

  // The grant that the warning names works, and keeps the others.
  const pasted = JSON.parse(`{${warnings("plain").at(-1).message.split("deno.json: ")[1]}}`);
  project.write("deno.json", pasted);
  await host.logged({ function: "plain", event: "reloaded" });
  assert.deepEqual([await read("plain", "DSN"), await read("plain", "OTHER")], [
    "me:hunter2@db",
    "o",
  ]);
});
