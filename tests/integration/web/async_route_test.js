import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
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

Deno.test("the dead letter of a signed webhook", async (t) => {
  const env = { WARREN_TOKEN: "t", WARREN_LOG_LEVEL: "debug" };
  await using it = await scene({ "functions/hook.js": HOOK }, { env });
  const { origin } = await it.host.logged({ event: "gateway" });
  const done = await it.peer.collect("done");
  const signature = sign("paid");
  const second = () => Math.floor(Date.now() / 1000);
  const before = second();
  const accepted = await fetch(`${origin}/hook`, {
    ...{ method: "POST", body: "paid" },
    headers: { "prefer": "respond-async", "x-shop-hmac": signature },
  });
  const [{ id: messageId }, after] = [await accepted.json(), second()];
  const { id } = await it.host.logged({ event: "dead_letter", messageId, attempt: 2 });

  await t.step("does not show its signature, in a command, the dashboard or the log", async () => {
    const admin = await it.host.admin();
    const api = async (path) => {
      const headers = { authorization: "Bearer t" };
      return await (await fetch(`${admin}/api/${path}&name=hook`, { headers })).text();
    };
    const command = async (...args) => (await it.warren("dead", ...args)).stdout;
    const views = [
      await command("show", "hook", id),
      await command("list", "hook", "--json"),
      await api(`dead/letter?id=${id}`),
      it.host.output(),
    ];
    for (const view of views) {
      assert.ok(view.includes(messageId) && !view.includes(signature), view);
    }
    assert.ok((await api("dead?text=paid")).includes(id));
    assert.ok(!(await api(`dead?text=${signature}`)).includes(id));
  });

  await t.step("passes the function's check when it is replayed", async () => {
    it.project.write("functions/database.js", source("() => 1"));
    await it.host.logged({ event: "serving", function: "database" });
    await it.warren("dead", "replay", "hook", id);
    const { json: { body, at } } = await until("the function to finish", () => done[0]);
    assert.equal(body, "paid");
    assert.ok(at >= before && at <= after);
  });

  await t.step("is the only kind that keeps HTTP headers", async () => {
    // The broker refuses a reply to an internal exchange, so the request becomes a dead letter.
    await it.peer.channel.assertExchange("inner", "topic", { internal: true });
    const headers = { "warren-http": "{}", "warren-http-headers": '{"cookie":"a=secret"}' };
    await it.peer.send("hook", "", { headers, replyTo: "inner/key" });
    const letter = await it.peer.take("hook.dead");
    assert.deepEqual([letter.headers["warren-http"], letter.headers["warren-http-headers"]], [
      "{}",
      undefined,
    ]);
  });
});
