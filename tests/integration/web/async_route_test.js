import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const sign = (body) => createHmac("sha256", "shared").update(body).digest("hex");

// The header's name does not look like a credential's.
const HOOK = source(
  `async (body, { http, message, call, publish }) => {
    const expected = createHmac("sha256", "shared").update(body).digest("hex");
    if (http.headers["x-shop-hmac"] !== expected) throw new Error("Forged");
    await call("database");
    publish("done", { body, at: message.timestamp });
  }`,
  { http: { route: "POST /hook", async: true }, body: "text", retry: { attempts: 2, delay: 1 } },
  `import { createHmac } from "node:crypto";`,
);

const webhookScene = shared(async (use) => {
  const env = { WARREN_TOKEN: "t", WARREN_LOG_LEVEL: "debug" };
  const fixture = use(await scene({ "functions/hook.js": HOOK }, { env }));
  const { origin } = await fixture.host.logged({ event: "gateway" });
  const done = await fixture.peer.collect("done");
  const signature = sign("paid");
  const second = () => Math.floor(Date.now() / 1000);
  const before = second();
  const accepted = await fetch(`${origin}/hook`, {
    ...{ method: "POST", body: "paid" },
    headers: { "prefer": "respond-async", "x-shop-hmac": signature },
  });
  const [{ id: messageId }, after] = [await accepted.json(), second()];
  const { id } = await fixture.host.logged({ event: "dead_letter", messageId, attempt: 2 });
  return { ...fixture, done, signature, before, messageId, after, id };
});

Deno.test("the dead letter of a signed webhook does not show its signature, in a command, the dashboard or the log", async () => {
  const { host, id, messageId, signature, warren } = await webhookScene();
  const admin = await host.admin();
  const api = async (path) => {
    const headers = { authorization: "Bearer t" };
    return await (await fetch(`${admin}/api/${path}&name=hook`, { headers })).text();
  };
  const command = async (...args) => (await warren("dead", ...args)).stdout;
  const views = [
    await command("show", "hook", id),
    await command("list", "hook", "--json"),
    await api(`dead/letter?id=${id}`),
    host.output(),
  ];
  for (const view of views) {
    assert.ok(view.includes(messageId) && !view.includes(signature), view);
  }
  assert.ok((await api("dead?text=paid")).includes(id));
  assert.ok(!(await api(`dead?text=${signature}`)).includes(id));
});

Deno.test("the dead letter of a signed webhook passes the function's check when it is replayed", async () => {
  await using fixture = await webhookScene.take();
  const { after, before, done, host, id, project, warren } = fixture;
  project.write("functions/database.js", source("() => 1"));
  await host.logged({ event: "serving", function: "database" });
  await warren("dead", "replay", "hook", id);
  const { json: { body, at } } = await until("the function to finish", () => done[0]);
  assert.equal(body, "paid");
  assert.ok(at >= before && at <= after);
});

Deno.test("only the dead letter of an async route keeps HTTP headers", async () => {
  await using fixture = await scene({ "functions/hook.js": HOOK });
  // The broker refuses a reply to an internal exchange, so the request becomes a dead letter.
  await fixture.peer.channel.assertExchange("inner", "topic", { internal: true });
  const headers = { "warren-http": "{}", "warren-http-headers": '{"cookie":"a=secret"}' };
  await fixture.peer.send("hook", "", { headers, replyTo: "inner/key" });
  const letter = await fixture.peer.take("hook.dead");
  assert.deepEqual([letter.headers["warren-http"], letter.headers["warren-http-headers"]], [
    "{}",
    undefined,
  ]);
});
