import assert from "node:assert/strict";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";

Deno.test("a function's variables come from what it is granted", async (t) => {
  const READS = source(`(name) => [process.env[name] ?? null, Deno.env.has(name)]`);
  const permissions = {
    granted: { env: ["HOST", "PASSWORD", "BUILT"] },
    plain: { env: ["OTHER"] },
    denied: { env: { deny: ["STAGE"] } },
  };
  await using it = await scene({
    "deno.json": { warren: { permissions } },
    ".env": "BUILT=${STAGE}-1",
    "functions/.env": "HOST=local\nURL=pg://${HOST}/shop\nLOGIN=me:${PASSWORD}\nDSN=${LOGIN}@db",
    ...Object.fromEntries(Object.keys(permissions).map((name) => [`functions/${name}.js`, READS])),
    "functions/top.js": source("() => stage", {}, `const stage = Deno.env.get("STAGE") ?? "prod";`),
  }, { env: { STAGE: "staging", HOST: "remote", PASSWORD: "hunter2", OTHER: "o", TERM: "dumb" } });
  const read = async (name, variable) => (await it.peer.call(name, variable)).json[0];
  const warnings = (name) => it.host.find({ function: name, event: "not_granted" });

  await t.step("${NAME} expands from what that function sees", async () => {
    assert.equal(await read("granted", "URL"), "pg://remote/shop");
    assert.equal(await read("granted", "DSN"), "me:hunter2@db");
    assert.equal(await read("granted", "BUILT"), "staging-1");
    assert.equal(await read("plain", "URL"), "pg://local/shop");
  });

  await t.step("an ungranted variable is warned of once, in however many workers", async () => {
    assert.equal((await it.peer.call("top")).text, "prod");
    for (const variable of ["STAGE", "STAGE", "UNSET", "TERM"]) await read("plain", variable);
    await read("denied", "STAGE");
    await it.host.logged({ function: "plain", level: "warn", message: /read STAGE.*not granted/ });
    await it.host.killWorkers();
    for (const variable of ["STAGE", "AMQP_URL", "DSN"]) {
      assert.equal(await read("plain", variable), null);
    }
    await it.host.logged({ function: "plain", message: /read AMQP_URL.*every function's reach$/ });
    await it.host.logged({ function: "plain", message: /read DSN.*refers to PASSWORD/ });
    const counts = ["plain", "top", "denied", "granted"].map((name) => warnings(name).length);
    assert.deepEqual(counts, [3, 1, 0, 0]);
    assert.doesNotMatch(it.host.output(), /hunter2|staging/);
  });

  await t.step("the grant that the warning names works, and keeps the others", async () => {
    const pasted = JSON.parse(`{${warnings("plain").at(-1).message.split("deno.json: ")[1]}}`);
    it.project.write("deno.json", pasted);
    await it.host.logged({ function: "plain", event: "reloaded" });
    assert.deepEqual([await read("plain", "DSN"), await read("plain", "OTHER")], [
      "me:hunter2@db",
      "o",
    ]);
  });
});
