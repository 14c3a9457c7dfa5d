import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { encodeResult } from "../../../host/message/result.ts";
import { locateStore } from "../../../host/store/location.ts";
import { tempFolder } from "../../support/broker_folder.js";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { redis } from "../../support/redis.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  ...checkoutImports(),
  "functions/pay.js": source(
    `(input, { message, publish }) => {
      publish("runs", message.messageId);
      const value = { loud: "private " + crypto.randomUUID(), blank: "" }[input];
      return reply(value, { headers: { "set-cookie": "session=SECRET-cookie" } });
    }`,
    { http: { route: "POST /pay", async: true }, idempotency: true },
    `import { reply } from "warren";`,
  ),
};

const ADA = { authorization: "Bearer SECRET-ada" };

// What the first release stored for three calls of `pay`. Never change these.
const PRIVATE = "0000000d80000a746578742f706c61696e0000000770726976617465";
const FIRST_RELEASE = {
  "http, loud": ["k6Hc09TRKK-YcW9WphL-J4", PRIVATE],
  "http, quiet": ["wsQU7eMK7pCd69yG5eVz3O", "00000002000000000000"],
  "amqp, loud": ["2xpgu_8iDQkQ8BdHffGMt8", PRIVATE],
};

/** A way to call `pay` through this host, which gives the status, the body and the cookie. */
async function payer(host) {
  const { origin } = await host.logged({ event: "gateway" });
  return async (key, body, more) => {
    const headers = { "idempotency-key": key, ...more };
    const response = await fetch(`${origin}/pay`, { method: "POST", body, headers });
    return [response.status, await response.text(), response.headers.get("set-cookie")];
  };
}

function assertRefused([status, text, cookie]) {
  assert.deepEqual([status, JSON.parse(text).error.code, cookie], [409, "conflict", null]);
}

/** A host on the store that `setting` names. `dump` gives all that the store holds, as text. */
async function payScene(use, setting, dump) {
  const fixture = use(await scene(FILES, { env: { WARREN_STORE: setting } }));
  const runs = await fixture.peer.collect("runs");
  const owed = await fixture.peer.collect("owed");
  const send = await payer(fixture.host);
  // Keys that start with "KEY-" are new. The others are in the store already.
  const newKeys = new Set();
  const pay = (key, ...rest) => {
    if (key.startsWith("KEY-")) newKeys.add(key);
    return send(key, ...rest);
  };
  return { ...fixture, setting, dump, runs, owed, newKeys, pay };
}

async function assertEachKeyRanOnce({ newKeys, owed, pay, peer, runs }) {
  await pay("KEY-last", "quiet");
  await until("the last run", () => runs.at(-1)?.text === "KEY-last");
  assert.deepEqual(runs.map(({ text }) => text).sort(), [...newKeys].sort());
  assert.ok(owed.length <= 1, "what was owed was sent twice");
  assert.equal(await peer.depth("pay.dead"), 0);
}

const SCENES = {
  SQLite: shared(async (use) => {
    const file = `${use(await tempFolder()).path}/store.db`;
    const dump = () => [file, `${file}-wal`].map((path) => readFileSync(path, "latin1")).join();
    return await payScene(use, `sqlite:${file}`, dump);
  }, assertEachKeyRanOnce),
  Redis: shared(async (use) => {
    const server = use(await redis());
    return await payScene(use, server.url, async () => {
      const keys = await server.ask("KEYS", "warren:entry:*");
      const values = await Promise.all(keys.map((key) => server.ask("HVALS", key)));
      return [keys, values].join();
    });
  }, assertEachKeyRanOnce),
};

for (const [database, storeScene] of Object.entries(SCENES)) {
  concurrentTests({
    [`with ${database}, the same credentials get the stored reply, whatever a retry changes`]:
      async () => {
        const { pay } = await storeScene();
        const first = await pay("KEY-same", "loud", { ...ADA, "x-request-id": "1" });
        assert.match(first.join(), /^200,private .*,session=/);
        const retry = {
          ...{ "x-request-id": "2", "x-forwarded-for": "192.0.2.1", "x-sdk-retry-count": "1" },
          ...{ "user-agent": "other", "prefer": "wait=20", "x-amzn-trace-id": "Root=1" },
        };
        assert.deepEqual(await pay("KEY-same", "loud", { ...ADA, ...retry }), first);
        assert.equal((await pay("KEY-same", "other", ADA))[0], 400);
      },
    [`with ${database}, any other request gets 409`]: async () => {
      const { pay } = await storeScene();
      const first = await pay("KEY-other", "loud", ADA);
      const others = [
        {},
        { authorization: "Bearer SECRET-bob" },
        { ...ADA, cookie: "a=b" },
        { ...ADA, "x-forwarded-user": "bob" },
        { ...ADA, "x-tenant": "b" },
        { ...ADA, "x-retry-token": "b" },
      ];
      for (const headers of others) assertRefused(await pay("KEY-other", "loud", headers));
      assertRefused(await pay("KEY-other", "other body", {}));
      assert.deepEqual(await pay("KEY-other", "loud", ADA), first);
    },
    [`with ${database}, a reply without a body gives its status to a new signature, but not its headers`]:
      async () => {
        const { pay } = await storeScene();
        for (const [body, status] of [["quiet", 204], ["blank", 200]]) {
          const send = (signature) => pay(`KEY-${body}`, body, { "x-signature": signature });
          assert.deepEqual(await send("SECRET-1"), [status, "", "session=SECRET-cookie"]);
          assert.deepEqual(await send("SECRET-2"), [status, "", null]);
        }
      },
    [`with ${database}, an async repeat with a new signature is a duplicate, not a dead letter`]:
      async () => {
        const { pay } = await storeScene();
        await pay("KEY-async", "loud", { "x-signature": "SECRET-1" });
        const repeat = { "x-signature": "SECRET-2", "prefer": "respond-async" };
        assert.equal((await pay("KEY-async", "loud", repeat))[0], 202);
      },
  });

  Deno.test(`with ${database}, the store holds no key, credential or reply in clear`, async () => {
    const { dump, pay, vhost } = await storeScene();
    await pay("KEY-clear", "loud", ADA);
    const all = await dump();
    assert.ok(all.includes(`${vhost.name}:pay:`));
    assert.doesNotMatch(all, /KEY-|SECRET|private/);
  });

  Deno.test(`with ${database}, what the first release stored stops a repeat, and is not given away`, async () => {
    await using fixture = await storeScene.take();
    const { owed, pay, setting } = fixture;
    const store = await locateStore(setting, "/").open();
    const save = (key, digest, saved, done) =>
      store.save(
        { key: `${fixture.vhost.name}:pay:=${key}`, digest, ttl: 36e5 },
        "old",
        saved,
        done,
      );
    for (const [key, [digest, saved]] of Object.entries(FIRST_RELEASE)) {
      await save(key, digest, Buffer.from(saved, "hex"), true);
    }
    // Its host stopped after it had saved a result, and before it had published.
    const text = (text) => ({ properties: {}, body: Buffer.from(text) });
    const publications = [{ target: "owed", delay: 0, ...text("receipt") }];
    const unsent = encodeResult({ reply: text("private"), publications });
    await save("unsent", FIRST_RELEASE["http, loud"][0], unsent, false);
    await store.release(`${fixture.vhost.name}:pay:=unsent`, "old", true);
    await store.close();

    for (const headers of [ADA, {}]) {
      assertRefused(await pay("http, loud", "loud", headers));
      assertRefused(await pay("unsent", "loud", headers));
      assert.deepEqual(await pay("http, quiet", "quiet", headers), [204, "", null]);
    }
    assert.equal(
      (await fixture.peer.call("pay", "loud", { messageId: "amqp, loud" })).text,
      "private",
    );
    await until("what was owed", () => owed.length);
    assert.deepEqual(owed.map(({ text }) => text), ["receipt"]);
  });
}

Deno.test("a stranger's repeat sends what a dead host owed, and leaves the reply to its owner", async () => {
  await using fixture = await scene(FILES);
  await fixture.peer.channel.assertQueue("runs", { maxLength: 1, overflow: "reject-publish" });
  await fixture.peer.send("runs", "filler");
  const lost = (await payer(fixture.host))("k", "loud", ADA).catch(() => {});
  await fixture.host.logged({ message: /Waiting for room/ });
  await fixture.host.kill();
  await lost;
  // Or the request itself would come back, and finish the sending.
  await fixture.peer.take("pay");
  await fixture.peer.take("runs");
  const pay = await payer(await fixture.startHost());
  assertRefused(await pay("k", "loud", {}));
  assert.equal((await fixture.peer.take("runs")).text, "k");
  assert.match((await pay("k", "loud", ADA)).join(), /^200,private /);
});
