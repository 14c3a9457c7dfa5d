import assert from "node:assert/strict";
import {
  entries,
  hex,
  long,
  packProperties,
  rawClient,
  typed,
  unpackProperties,
} from "../../support/broker_frames.js";
import { peer } from "../../support/peer.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const EVERY_TYPE = {
  void: typed("V"),
  true: typed("t", [1]),
  int8: typed("b", hex("80")),
  uint8: typed("B", hex("ff")),
  int16: typed("s", hex("0001")),
  uint16: typed("u", hex("ffff")),
  int32: typed("I", hex("00000001")),
  uint32: typed("i", hex("ffffffff")),
  int64: typed("l", hex("7fffffffffffffff")),
  small64: typed("l", hex("0000000000000001")),
  float: typed("f", hex("3f800000")),
  double: typed("d", hex("3ff0000000000000")),
  minusZero: typed("d", hex("8000000000000000")),
  decimal: typed("D", hex("02 00003039")),
  time: typed("T", hex("0000000065000000")),
  notUtf8: typed("S", long(hex("ff fe 00 c3"))),
  marked: typed("S", long(hex("efbbbf 61"))),
  bytes: typed("x", long(hex("00 ff"))),
  array: typed("A", long(hex("64 3ff0000000000000 6c 0020000000000001 56"))),
  table: typed("F", long(entries({ inner: typed("s", hex("0007")) }))),
};

// It reports each attempt in the log, and always fails.
const failing = (queue) => `
  export const config = { queue: ${queue}, body: "bytes", retry: { attempts: 2, delay: 1 } };
  export default (_, { log, attempt, message: { headers, userId, expiration, messageId } }) => {
    const { int64, CC, "x-death": death } = headers;
    const seen = { userId, expiration, CC, death, int64: typeof int64 + " " + int64 };
    log.info("ran", { seen: JSON.stringify(seen) });
    throw new Error(messageId === "wordy" ? "é".repeat(200_000) : "No");
  };`;

const copyScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/classic.js": failing(`{}`),
      "functions/quorum.js": failing(`{ type: "quorum" }`),
    }),
  );
  const raw = use(await rawClient(fixture.vhost.url));
  const seen = (messageId) =>
    fixture.host.find({ message: "ran", messageId }).map((record) => JSON.parse(record.seen));

  const user = await fixture.vhost.addUser();
  const other = use(await peer(user.url));
  return { ...fixture, raw, seen, user, other };
});

for (const queue of ["classic", "quorum"]) {
  Deno.test(`copies of a message keep every byte through retry, dead letter and replay (${queue})`, async () => {
    const { host, raw, seen, warren } = await copyScene();
    const properties = packProperties({
      ...{ contentType: "a/b", contentEncoding: "", headers: entries(EVERY_TYPE), type: "t" },
      ...{ deliveryMode: [2], priority: [3], correlationId: hex("ff00fe"), messageId: queue },
      ...{ timestamp: hex("0020000000000001"), appId: hex("c328") },
    });
    const body = hex("00 ff fe ce");
    await raw.send(queue, properties, body);
    await host.logged({ event: "dead_letter", messageId: queue });
    assert.equal((await warren("dead", "replay", queue, "--all")).code, 0);
    await host.logged({ event: "dead_letter", messageId: queue }, 2);

    const dead = await raw.take(`${queue}.dead`);
    const theirs = Object.entries(dead.properties.headers)
      .filter(([name]) => !/^(warren-|x-delivery-count$)/.test(name));
    assert.deepEqual(
      { ...dead.properties, headers: Object.fromEntries(theirs) },
      unpackProperties(properties),
    );
    assert.deepEqual(dead.body, body);
    assert.deepEqual(seen(queue), Array(4).fill({ int64: "bigint 9223372036854775807" }));
  });
}

Deno.test("copies of a message show expiration, CC and x-death, which the broker does not act on", async () => {
  const fixture = await copyScene();
  const { host, seen } = fixture;
  await fixture.peer.channel.assertQueue("cc");
  const death = [{ queue: "warren.due", reason: "expired", count: 1 }];
  const properties = { messageId: "acted", expiration: "60000", CC: ["cc"] };
  await fixture.peer.send("classic", "x", { ...properties, headers: { "x-death": death } });
  const dead = await fixture.peer.take("classic.dead");
  assert.equal(dead.properties.expiration, undefined);
  assert.deepEqual([dead.headers.CC, dead.headers["x-death"]], [undefined, undefined]);
  assert.deepEqual(dead.headers["warren-original-CC"], ["cc"]);
  assert.equal(await fixture.peer.depth("cc"), 1);
  await host.logged({ message: "ran", messageId: "acted" }, 2);
  const [first, second] = seen("acted");
  assert.deepEqual([first.expiration, first.CC, first.death], ["60000", ["cc"], death]);
  assert.deepEqual(second, first);
});

Deno.test("copies of a message keep the userId of another login", async () => {
  const fixture = await copyScene();
  const { host, other, seen, user } = fixture;
  await other.send("classic", "x", { messageId: "signed", userId: user.name });
  assert.equal((await fixture.peer.take("classic.dead")).headers["warren-user-id"], user.name);
  await host.logged({ message: "ran", messageId: "signed" }, 2);
  assert.deepEqual(seen("signed").map(({ userId }) => userId), [user.name, user.name]);
});

Deno.test("copies of a message take no userId from a publisher's headers", async () => {
  const fixture = await copyScene();
  const { host, other, seen, user } = fixture;
  const claims = { "warren-user-id": "admin", "warren-original-warren-user-id": "admin" };
  for (const userId of [undefined, user.name]) {
    for (const headers of [claims, { ...claims, "warren-queue": "classic" }]) {
      await other.send("classic", "x", { messageId: "claimed", userId, headers });
      await fixture.peer.take("classic.dead");
    }
  }
  await host.logged({ message: "ran", messageId: "claimed" }, 8);
  assert.equal(seen("claimed").length, 8);
  for (const { userId } of seen("claimed")) assert.ok([undefined, user.name].includes(userId));
});

Deno.test("copies of a message cut a long error text at a character, by bytes", async () => {
  const fixture = await copyScene();
  await fixture.peer.send("classic", "x", { messageId: "wordy" });
  const text = (await fixture.peer.take("classic.dead")).headers["warren-error-message"];
  assert.ok(new TextEncoder().encode(text).length <= 1024);
  assert.match(text, /^[^\ufffd]*é{400}[^\ufffd]*$/);
});

Deno.test("copies of a message are made of messages whose headers all but fill a frame", async () => {
  const fixture = await copyScene();
  const { host, raw, seen, user, warren } = fixture;
  using signed = await rawClient(user.url);
  const padded = (size, userId) =>
    packProperties({
      headers: entries({ pad: typed("x", long(new Uint8Array(size))) }),
      ...{ messageId: "padded", userId },
    });
  // The broker lets a frame be 8 bytes too long, and adds headers of its own on the way out.
  const spares = [-8, 0, 1, 30, 100, 200, 300, 400, 500, 700, 1000, 3000];
  for (const spare of spares) {
    const userId = spare > 1 ? user.name : undefined;
    const size = raw.room - spare - padded(0, userId).length;
    await signed.send("quorum", padded(size, userId), `${spare}`);
  }
  const pattern = { event: "dead_letter", messageId: "padded" };
  await host.logged(pattern, spares.length);
  assert.equal((await warren("dead", "list", "quorum")).code, 0);
  assert.equal((await warren("dead", "replay", "quorum", "--all")).code, 0);
  await host.logged(pattern, 2 * spares.length);
  await until("all", async () => await fixture.peer.depth("quorum.dead") === spares.length);
  for (const _ of spares) {
    const { properties, body } = await raw.take("quorum.dead");
    if (Number(body) > 0) assert.ok(properties.headers.pad, `${body} lost its header`);
  }
  for (const { userId } of seen("padded")) assert.ok([undefined, user.name].includes(userId));
  assert.deepEqual(host.find({ message: /Lost the connection/ }), []);
});
