import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Unsettled } from "../../host/broker/consume/unsettled.ts";
import { nextWait, unwrap, wrap } from "../../host/broker/delay/delay.ts";
import { asFirstPublished, copyOf } from "../../host/broker/publish/copy.ts";
import { backoff } from "../../host/config/retry_policy.ts";
import { encodeProperties } from "../../host/message/properties.ts";
import { decodeTable, encodeTable, splitTable } from "../../host/message/table.ts";

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 3, numRuns: 300 });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const TEN_YEARS = 3653 * 864e5;

Deno.test("acks cover every finished delivery once, and never an unfinished one", async () => {
  const steps = fc.tuple(fc.constantFrom("add", "add", "finish", "requeue", "flush"), fc.nat());
  await holds(fc.array(steps, { maxLength: 80, size: "max" }), (script) => {
    const unsettled = new Unsettled();
    // What the broker has not had an ack or a nack for, and whether its work is done.
    const atBroker = new Map();
    let last = 0;
    for (const [step, choice] of [...script, ["flush"]]) {
      const tag = 1 + choice % (last || 1);
      if (step === "add") {
        unsettled.add(++last);
        atBroker.set(last, false);
      } else if (step === "finish") {
        unsettled.finish(tag);
        if (atBroker.has(tag)) atBroker.set(tag, true);
      } else if (step === "requeue") {
        if (unsettled.remove(tag)) assert.ok(atBroker.delete(tag));
      } else {
        unsettled.flush((upTo, multiple) => {
          assert.ok(atBroker.has(upTo), "The broker closes the channel over an unknown tag");
          for (const [each, finished] of atBroker) {
            if (multiple ? each > upTo : each !== upTo) continue;
            assert.ok(finished);
            atBroker.delete(each);
          }
        });
        assert.ok(![...atBroker.values()].includes(true));
        assert.equal(unsettled.size, atBroker.size);
      }
    }
  });
});

Deno.test("any delay is spelled by the 29 queues, at most 64 ms late", async () => {
  await holds(fc.oneof(fc.integer({ min: 1, max: 5000 }), fc.maxSafeNat()), (number) => {
    let remaining = number % TEN_YEARS;
    for (let stays = 0; remaining > 0; stays++) {
      const power = Math.log2(nextWait(remaining));
      assert.ok(Number.isInteger(power) && power >= 6 && power <= 34 && stays < 50);
      remaining -= 2 ** power;
    }
    assert.ok(remaining >= -64);
  });
});

Deno.test("backoff stays between delay and maxDelay, grows, and keeps its jitter", async () => {
  const chance = fc.double({ min: 0, max: 1, noNaN: true });
  const attempts = fc.integer({ min: 1, max: 2000 });
  await holds(
    fc.nat(1e6),
    fc.nat(1e7),
    fc.nat(9),
    attempts,
    chance,
    (delay, more, f, attempt, luck) => {
      const policy = { delay, factor: 1 + f, maxDelay: delay + more };
      const wait = backoff(policy, attempt, luck);
      assert.ok(Number.isInteger(wait) && wait >= delay && wait <= policy.maxDelay);
      assert.ok(backoff(policy, attempt + 1, luck) >= wait);
      if (delay > 10 && more > 10) {
        assert.ok(backoff(policy, attempt, 1) > backoff(policy, attempt, 0));
      }
    },
  );
  const defaults = { delay: 1000, factor: 5, maxDelay: 600_000 };
  assert.deepEqual([1, 2, 3, 4].map((n) => backoff(defaults, n, 0)), [1000, 5000, 25_000, 125_000]);
});

const name = fc.oneof(
  fc.string({ unit: "grapheme", maxLength: 6 }),
  fc.constantFrom("CC", "x-death", "x-first-death-queue", "warren-error", "warren-user-id"),
  fc.constantFrom("warren-next-attempt", "warren-original-CC", "warren-original-warren-queue"),
);
const value = fc.oneof(fc.string(), fc.integer(), fc.uint8Array(), fc.array(fc.boolean()));
const properties = fc.record({
  headers: maybe(fc.dictionary(name, value, { minKeys: 1 }).map(encodeTable)),
  deliveryMode: fc.constantFrom(undefined, 1, 2),
  expiration: maybe(fc.nat().map(String)),
  userId: fc.constantFrom(undefined, "host", "other"),
  correlationId: maybe(fc.uint8Array().map((bytes) => Uint8Array.of(0xff, ...bytes))),
  timestamp: maybe(fc.bigInt(0n, 2n ** 64n - 1n)),
});
const messages = fc.record({
  ...{ exchange: fc.string(), routingKey: fc.string(), redelivered: fc.boolean() },
  ...{ properties, body: fc.uint8Array() },
});
const comparable = ({ properties: { headers, ...others }, ...message }) => ({
  ...message,
  properties: encodeProperties(others),
  headers: new Map(splitTable(headers).map(({ name, value }) => [name, value.toHex()])),
});
const arrival = (content, message) => ({ ...message, exchange: "", routingKey: "q", ...content });

Deno.test("a copy of a copy reads as the message first published, and is safe to publish", async () => {
  const copier = { login: "host", publisher: { maxPropertyBytes: 131_052 } };
  await holds(messages, (message) => {
    let original = asFirstPublished(message, "q", copier);
    assert.equal(original.attempt, 1);
    for (const attempt of [2, 3]) {
      const copy = copyOf(original, "q", { "warren-next-attempt": attempt }, copier);
      const { expiration, deliveryMode, userId = "host", headers } = copy.properties;
      assert.deepEqual([expiration, deliveryMode, userId], [undefined, 2, "host"]);
      assert.deepEqual(
        Object.keys(decodeTable(headers)).filter((n) => /^(CC$|x-.*death)/.test(n)),
        [],
      );
      original = asFirstPublished(arrival(copy, message), "q", copier);
      assert.deepEqual(comparable(original.message), comparable(message));
      assert.equal(original.attempt, attempt);
    }
  });
});

Deno.test("a copy fits in any frame, and never passes for another login's message", async () => {
  await holds(
    messages,
    fc.integer({ min: 50, max: 300 }),
    fc.boolean(),
    (message, room, sameLogin) => {
      const copier = { login: "host", publisher: { room } };
      const copy = copyOf(asFirstPublished(message, "q", copier), "q", {}, copier);
      assert.ok(encodeProperties(copy.properties).length <= room);
      const reader = { ...copier, login: sameLogin ? "host" : "second" };
      const { userId } = asFirstPublished(arrival(copy, message), "q", reader).message.properties;
      assert.ok(userId === undefined || userId === message.properties.userId);
    },
  );
});

Deno.test("a delayed message comes out of its wrapper as it went in", async () => {
  const target = fc.oneof(
    fc.string({ minLength: 1 }),
    fc.record({ exchange: fc.string(), routingKey: fc.string() }, { noNullPrototype: true }),
  );
  await holds(
    messages,
    target,
    fc.maxSafeNat(),
    fc.nat(),
    fc.option(fc.string({ minLength: 1 }), { nil: undefined }),
    fc.option(fc.integer({ min: 1 }), { nil: undefined }),
    ({ properties, body }, target, due, tries, sender, refusals) => {
      const content = { properties: { ...properties, userId: properties.userId && "host" }, body };
      const back = unwrap(wrap({ target, content, due, tries, sender, refusals }), "host");
      assert.deepEqual(
        { ...back, content: comparable(back.content) },
        { target, due, tries, sender, refusals, content: comparable(content) },
      );
    },
  );
});
