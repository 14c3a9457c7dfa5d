import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Deferred } from "../../host/async/deferred.ts";
import { Link } from "../../host/ipc/link.ts";
import { CODECS } from "../../host/ipc/methods.ts";
import { Reader, Writer } from "../../host/message/bytes.ts";
import { Clock, TICK } from "../../host/runtime/clock.ts";
import { couldShrink, hasBacklog, isFarBehind, shouldGrow } from "../../host/workers/scaling.ts";
import { WorkerLoad } from "../../host/workers/worker_load.ts";

const check = (property, numRuns = 200) => fc.assert(property, { seed: 4, numRuns });
const u32 = fc.integer({ min: 0, max: 2 ** 32 - 1 });

/** Moves bytes in pieces of the given sizes, as a socket may. Reads end when it is empty. */
function pipe(sizes, initial = new Uint8Array()) {
  const held = new Writer().bytes(initial);
  let unread;
  let turn = 0;
  const piece = (bytes) => bytes.subarray(0, sizes[turn++ % sizes.length]);
  return {
    write(bytes) {
      const part = piece(bytes);
      held.bytes(part);
      return Promise.resolve(part.length);
    },
    read(into) {
      assert.ok(into.length > 0, "a read into no room never makes progress");
      unread ??= held.take();
      const part = piece(unread).subarray(0, into.length);
      into.set(part);
      unread = unread.subarray(part.length);
      return Promise.resolve(part.length || null);
    },
  };
}

Deno.test("frames arrive whole and in order, however the socket cuts them", () => {
  // Also lengths that end a frame at the very end of the read buffer.
  const length = fc.oneof(fc.nat(40), fc.integer({ min: 65_520, max: 65_540 }), fc.nat(150_000));
  const frames = fc.array(fc.tuple(fc.nat(255), u32, length), { maxLength: 8 });
  const sizes = fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 3 });
  const large = fc.integer({ min: 3000, max: 100_000 });
  return check(
    fc.asyncProperty(frames, sizes, large, async (frames, sizes, large) => {
      const link = new Link(pipe([...sizes, large]));
      const sent = frames.map(([kind, id, length]) => [
        ...[kind, id],
        new Uint8Array(length).map((_, index) => index * 7 + kind),
      ]);
      for (const [kind, id, payload] of sent) {
        link.send(kind, id, (writer) => writer.bytes(payload));
        if (id % 2) await null;
      }
      await link.flush();
      const got = [];
      await link.receive(Infinity, (kind, id, { source, offset, end }) => {
        got.push([kind, id, source.subarray(offset, end)]);
      }, () => {});
      assert.deepEqual(got, sent);
    }),
    100,
  );
});

Deno.test("junk on a link ends in a RangeError or a close, and never in a frame over the limit", () =>
  check(fc.asyncProperty(fc.array(fc.oneof(fc.constant(0), fc.nat(40))), async (junk) => {
    const onFrame = (_, __, { offset, end }) => assert.ok(end - offset <= 20 - 5);
    await new Link(pipe([3], new Uint8Array(junk))).receive(
      24,
      onFrame,
      () => {},
    )
      .catch((error) => assert.ok(error instanceof RangeError, error));
  })));

Deno.test("requests and results survive their frames, and a cut one is refused", async () => {
  const text = fc.string({ unit: "grapheme", maxLength: 8 });
  const bytes = fc.uint8Array({ maxLength: 8 });
  const plain = (model, options) => fc.record(model, { noNullPrototype: true, ...options });
  const maybe = (value) => fc.option(value, { nil: undefined });
  const content = {
    properties: plain({ contentType: bytes, priority: fc.nat(255), headers: fc.uint8Array() }, {
      requiredKeys: [],
    }),
    body: fc.uint8Array(),
  };
  const time = fc.integer({ min: 1, max: Number.MAX_SAFE_INTEGER });
  const single = {
    message: plain({ ...content, exchange: bytes, routingKey: bytes, redelivered: fc.boolean() }),
    attempt: u32,
    deadline: maybe(time),
    expires: maybe(time),
    timeout: maybe(fc.integer({ min: 1, max: 864e5 })),
    wantsJson: fc.boolean(),
    trace: maybe(plain({ cause: fc.uint8Array({ minLength: 1 }) })),
    items: fc.constant(undefined),
  };
  const task = plain({
    ...single,
    items: maybe(fc.array(plain(single), { minLength: 1, maxLength: 3 })),
  });
  const publication = plain({ ...content, target: text, delay: fc.nat() });
  const outcome = fc.oneof(
    plain({ kind: fc.constant("failed"), failure: plain({ code: text }) }),
    plain({
      kind: fc.constant("returned"),
      reply: plain(content),
      publications: fc.array(publication, { maxLength: 2 }),
    }),
  );
  const cases = [
    [task, CODECS.batch.params],
    [plain({ outcomes: fc.array(outcome, { maxLength: 3 }) }), CODECS.batch.result],
    [
      plain({ queued: u32, reply: plain(content), publications: fc.constant([]) }),
      CODECS.transact.result,
    ],
    [plain({ timeout: u32, request: publication }), CODECS.call.params],
  ];
  for (const [values, { write, read }] of cases) {
    await check(fc.property(values, fc.nat(), (value, cut) => {
      const writer = new Writer();
      write(writer, value);
      const bytes = writer.take();
      assert.deepEqual(read(new Reader(bytes)), value);
      assert.throws(() => read(new Reader(bytes.subarray(0, cut % bytes.length))), RangeError);
    }));
  }
});

Deno.test("the clock charges a lone call in full, and a shared stall two ticks at most", async () => {
  const steps = fc.array(fc.tuple(fc.nat(200), fc.boolean(), fc.boolean()));
  await check(fc.property(steps, (steps) => {
    const clock = new Clock();
    let [now, before, ticked] = [0, 0, 0];
    clock.tick(now);
    for (const [passed, shared, ticks] of steps) {
      const free = Math.max(0, ticked + 2 * TICK - now);
      const reading = clock.read(now += passed, shared);
      assert.equal(reading - before, shared ? Math.min(passed, free) : passed);
      before = reading;
      if (ticks) clock.tick(ticked = now);
    }
  }));
});

Deno.test("a pool never outgrows its cores or calls, and never flaps", async () => {
  const share = fc.nat(100).map((percent) => percent / 100);
  const loads = fc.array(share, { minLength: 1, maxLength: 6 });
  const spread = (loads, count) => Array(count).fill(loads.reduce((a, b) => a + b) / count);
  await check(
    fc.property(loads, fc.nat(10), fc.integer({ min: 1, max: 8 }), (loads, calls, cores) => {
      if (shouldGrow(loads, calls, cores)) {
        assert.ok(loads.length < cores && loads.length < calls);
        assert.ok(!couldShrink(spread(loads, loads.length + 1)));
      }
      if (couldShrink(loads)) {
        assert.ok(loads.length > 1);
        assert.ok(!shouldGrow(spread(loads, loads.length - 1), calls, cores));
      }
    }),
    2000,
  );
});

Deno.test("a pool grows at once only for a backlog that every worker is computing its way through", () => {
  assert.ok(isFarBehind([5], 30, 2));
  assert.ok(!isFarBehind([5], 3, 2), "the backlog would be gone before a worker had started");
  assert.ok(!isFarBehind([0], 10_000, 2), "the worker waits, or has stalled");
  assert.ok(!isFarBehind([5, 0], 10_000, 4), "one worker has time to spare");
  assert.ok(!isFarBehind([5, 5], 10_000, 2), "no core is left");
});

Deno.test("one slow round does not make a worker's calls look costly", () => {
  const load = new WorkerLoad();
  const costs = [[100, 1000], [1, 5000], [100, 1000], [1, 5000], [1, 6000]].map(([count, took]) => {
    load.onStarted(count, took, took);
    return load.processorCost;
  });
  assert.deepEqual(costs, [0, 0.01, 0.01, 0.01, 5]);
});

Deno.test("results are held only while the calls that wait outnumber the slots to refill", () => {
  // Of 32 slots, 8 are in workers. Each result lets one call start, and leaves a slot to refill.
  const held = Array.from({ length: 24 }, (_, n) => hasBacklog(24 - n, 32 - n, 32));
  assert.equal(held.indexOf(false), 12);
  assert.ok(!held.slice(12).includes(true));
  assert.ok(!hasBacklog(8, 16, 32), "a burst that leaves slots free");
  assert.ok(!hasBacklog(0, 40, 32), "nested calls have overrun the slots, and none waits");
});

Deno.test("deferred callbacks run once and in order, on demand or at their limit", async () => {
  const [deferred, ran] = [new Deferred(1), []];
  for (const n of [1, 2]) deferred.add(() => ran.push(n));
  assert.deepEqual([ran, deferred.size], [[], 2]);
  deferred.runAll();
  assert.deepEqual([ran, deferred.size], [[1, 2], 0]);
  await new Promise((resolve) => deferred.add(resolve));
  assert.deepEqual([ran, deferred.size], [[1, 2], 0]);
});
