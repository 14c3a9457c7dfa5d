// Real Celery calls Warren, and a real Celery worker takes turns with it.

import assert from "node:assert/strict";
import { ENVELOPES } from "../../../host/message/envelopes/mod.ts";
import { celery, taskMessage } from "../../support/celery.js";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { postgres } from "../../support/postgres.js";
import { LINUX_ONLY } from "../../support/processes.js";
import { onlyWith } from "../../support/programs.js";
import { CHECKOUT } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const CONFIG =
  `envelope: "celery", retry: { attempts: 2, delay: 10 }, taskRoutes: { "py.*": "python" }`;

const REFUSE =
  `(code) => { throw Object.assign(new Error("No stock"), { name: "PermanentError", code }); }`;

const TASKS = `{
  add: ({ args: [a, b] }) => a + b,
  echo: (input, { pattern, state }) => ({ ...input, pattern, via: state.via }),
  nothing() {},
  unwritable: ({ args: [id] }, ctx) => report(id, ctx).then(() => new Map()),
  seen: ({ args: [id] }, ctx) => report(id, ctx),
  moved: (_, { message }) => message.headers.retries,
  refuse: ({ kwargs }) => (${REFUSE})(kwargs.code),
  leak() { throw new Error("hunter2"); },
  stall: () => new Promise(() => {}),
};
export const middleware = (input, ctx, next) => { ctx.state.via = "middleware"; return next(); };
export const onFailure = ({ code }, input, { publish, pattern }) =>
  publish("failures", { code, pattern, input: input.kwargs })`;

const PAGE = Deno.readTextFileSync(`${CHECKOUT}/docs/celery.md`);

const celeryScene = shared(async (use) => {
  const seen = use(witness());
  const database = use(await postgres());
  await database.query("CREATE TABLE bookings (id text)");
  await database.query("CREATE ROLE locked_out SUPERUSER NOLOGIN");
  const lockedOut = Object.assign(new URL(database.url), { username: "locked_out" });
  const file = (config, handler) => seen.source(`{ ${CONFIG}, ${config} }`, handler);
  const SEEN = "({ args: [id] }, ctx) => report(id, ctx)";
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/tasks.js": file(`queue: "celery", exchange: "celery"`, TASKS),
      "functions/billing.ts": /```ts\n(.*?)```/s.exec(PAGE)[1],
      "functions/single.js": file(`concurrency: 1, group: "g"`, SEEN),
      "functions/limited.js": file(`rateLimit: { limit: 1, per: "3s" }, group: "g"`, SEEN),
      "functions/once.js": file(`idempotency: true, group: "g"`, SEEN),
      "functions/keyed.js": file(`idempotency: { key: ({ args }) => args[0] }, group: "g"`, SEEN),
      "functions/batched.js": file(
        `batch: { size: 9, wait: "8s" }, group: "g"`,
        "(tasks) => tasks.map(() => Date.now())",
      ),
      "functions/dies.js": file(
        `retry: false, timeout: "10m"`,
        "{ crash: () => Deno.exit(1), spin() { while (true); } }",
      ),
      "functions/pairs.js": file(
        `batch: { size: 2, wait: "8s" }`,
        `(tasks, ctx) => {
          const together = crypto.randomUUID();
          return Promise.all(tasks.map(({ args: [id] }, at) => report(id, ctx.items[at], { together })));
        }`,
      ),
      "functions/shares.js": file(
        "retry: false",
        "({ args: [id] }, ctx) => report(id, ctx, { together: Deno.pid })",
      ),
      "functions/unasked.js": `import pg from "pg"; const pool = new pg.Pool();` +
        file("retry: false, transaction: pool, idempotency: { key: () => Deno.exit(1) }", SEEN),
      "functions/blocked.js": file(
        "retry: false",
        // It holds the thread without computing, so the host starts no other worker.
        `({ args: [until] }) =>
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, until - Date.now())`,
      ),
      "functions/flow.js": file(
        `workflow: true, group: "g"`,
        `async ({ args: [number], kwargs }, ctx) => {
          await ctx.sleep("a while", 50);
          if (kwargs.waits) return (await ctx.waitFor("more")).value;
          if (kwargs.code) (${REFUSE})(kwargs.code);
          return await ctx.step("add", () => number + 1);
        }`,
      ),
      "functions/joined.js": file(
        `workflow: { id: ({ args }) => args[0] }, group: "g"`,
        `async (_, ctx) => (await ctx.waitFor("go")).value`,
      ),
      "functions/outage.js": `import pg from "pg";
        const pool = new pg.Pool({ connectionString: "${lockedOut}" });` +
        file("transaction: pool", SEEN),
      "functions/booked.js": `import pg from "pg";
        const pool = new pg.Pool({ connectionString: "${database.url}" });` +
        file(
          "transaction: pool",
          `async ({ args: [id] }, { tx }) => {
            await tx.query("INSERT INTO bookings VALUES ($1)", [id]);
            return crypto.randomUUID();
          }`,
        ),
    }),
  );
  const python = use(await celery(fixture.vhost.url));
  const failures = await fixture.peer.collect("failures");
  const letters = [];
  for (const queue of ["celery", "dies", "billing", "unasked"]) {
    await fixture.peer.channel.consume(
      `${queue}.dead`,
      (one) => one && letters.push(one.properties),
      { noAck: true },
    );
  }
  const letterOf = (id) => letters.find(({ correlationId }) => correlationId === id)?.headers;
  const deadLetter = (id) => until(`a dead letter of ${id}`, () => letterOf(id));
  return { ...fixture, seen, database, python, failures, letterOf, deadLetter };
});

concurrentTests({
  "celery: one file serves several tasks, inside its middleware": async () => {
    const { python } = await celeryScene();
    const results = await python(`
      sent = [app.send_task("add", (2, 3)), app.send_task("nothing"), app.send_task("echo", (2**70, "é"), {"a": None})]
      return [repr(get(one)) for one in sent]`);
    assert.deepEqual(results, [
      "5",
      "None",
      `{'args': [${
        2n ** 70n
      }, 'é'], 'kwargs': {'a': None}, 'pattern': 'echo', 'via': 'middleware'}`,
    ]);
  },

  "celery: the manual's function answers, and its schema refuses": async () => {
    const { python, deadLetter } = await celeryScene();
    const [total, refused] = await python(`
      send = lambda *args, **kwargs: app.send_task("billing.total", args, kwargs, queue="billing")
      return get(send([100, 250], discount=50)), failure(send(["x"]))`);
    assert.equal(total, 300);
    assert.match(refused.args[0], /input\.args\[0\]\[0\]: /);
    assert.equal((await deadLetter(refused.id))["warren-error"], "bad_input");
  },

  "celery: a task is retried, and its caller hears only the last outcome": async () => {
    const { python, seen } = await celeryScene();
    seen.hold("retried")("throw");
    assert.match(await python(`return get(app.send_task("seen", ["retried"]))`), /^[\w-]{36}$/);
    assert.deepEqual(seen.of("retried").map(({ attempt }) => attempt), [1, 2]);
  },

  "celery: an unexpected error is a FAILURE and a dead letter, and its text stays in the log":
    async () => {
      const { python, host, deadLetter } = await celeryScene();
      const { id, state, type, args } = await python(`return failure(app.send_task("leak"))`);
      const letter = await deadLetter(id);
      assert.deepEqual([state, type, args[1], letter["warren-attempts"]], [
        "FAILURE",
        "WarrenError",
        "failed",
        2,
      ]);
      assert.match(args[0], new RegExp(`^The function failed.* ${letter["warren-error-id"]}$`));
      await host.logged({ id: letter["warren-error-id"], messageId: id, message: /hunter2/ });
      assert.deepEqual(host.find({ messageId: id, event: "error_reply" }), []);
    },

  "celery: a PermanentError reaches the caller and onFailure, even with the code expired":
    async () => {
      const { python, failures, deadLetter } = await celeryScene();
      const { id, state, args } = await python(
        `return failure(app.send_task("refuse", (), {"code": "expired"}))`,
      );
      assert.deepEqual([state, args], ["FAILURE", ["No stock", "expired"]]);
      assert.equal((await deadLetter(id))["warren-attempts"], 1);
      const told = await until(
        "onFailure",
        () => failures.find(({ json }) => json.input?.code === "expired"),
      );
      assert.equal(told.json.pattern, "refuse");
    },

  "celery: with no backend a task runs, passes its result on, and is dead-lettered": async () => {
    const { python, host, deadLetter } = await celeryScene();
    const [good, heard, bad] = await python(`
      good = no_backend.send_task("add", (1, 2), link=task("py.hear", "no backend"))
      return good.id, wait_to_hear("no backend"), no_backend.send_task("leak").id`);
    assert.equal(heard.value, 3);
    assert.equal((await deadLetter(bad))["warren-error"], "failed");
    assert.deepEqual(host.find({ messageId: good }), []);
  },

  "celery: ignore_result sends no report, and leaves the result unread": async () => {
    const { python, peer, seen, letterOf, deadLetter } = await celeryScene();
    const reports = await peer.collect("ignored");
    const [good, bad, last] = await python(`
      send = lambda name, ignore: app.send_task(name, ["ignored"], ignore_result=ignore, reply_to="ignored").id
      return send("unwritable", True), send("leak", True), send("unwritable", False)`);
    await Promise.all([deadLetter(bad), deadLetter(last), seen.saw("ignored", 2)]);
    await until("the last report", () => reports.length > 0);
    assert.deepEqual(reports.map(({ json }) => [json.task_id, json.error.code]), [[
      last,
      "bad_output",
    ]]);
    assert.equal(letterOf(good), undefined);
  },

  "celery: countdown and eta wait in the broker, with no slot and no attempt": async () => {
    const { python, seen } = await celeryScene();
    const due = await python(`
      send = lambda id, **options: app.send_task("seen", [id], queue="single", **options)
      send("far off", countdown=3600)
      due = time.time() + 1
      east = datetime.fromtimestamp(due, timezone(timedelta(hours=9)))
      waiting = [send("wait 1", countdown=1), send("wait 2", eta=east), send("wait 3", eta=datetime.utcfromtimestamp(due))]
      for one in waiting: get(one)
      return due * 1000`);
    const runs = seen.of(/^wait/).map(({ at, attempt }) => [at >= Math.floor(due), attempt]);
    assert.deepEqual(runs, [[true, 1], [true, 1], [true, 1]]);
    assert.deepEqual(seen.of("far off"), []);
  },

  "celery: expires gives REVOKED to a whole chain, and no dead letter": async () => {
    const { python, seen, letterOf } = await celeryScene();
    const outcomes = await python(`
      last = (task("seen", "expired").set(countdown=3600, expires=3) | task("py.double")).delay()
      return failure(last.parent), failure(last)`);
    for (const { state, type } of outcomes) {
      assert.deepEqual([state, type], ["REVOKED", "TaskRevokedError"]);
    }
    assert.deepEqual([seen.of("expired"), letterOf(outcomes[0].id)], [[], undefined]);
  },

  "celery: a dead letter is replayed after its expiry, and then answers and goes on": async () => {
    const { peer, seen, warren } = await celeryScene();
    const [reports, next] = [await peer.collect("replayed"), await peer.collect("replayed.next")];
    const warming = taskMessage("seen", ["before replayed"]);
    await peer.send("once", warming.body, warming.properties);
    await seen.saw("before replayed");
    // It expires during its first attempt, so a retry would only be dropped.
    const expires = Date.now() + 3000;
    const { body, properties } = taskMessage("seen", ["replayed"], {}, {
      replyTo: "replayed",
      headers: { expires: new Date(expires).toISOString() },
      embed: { chain: [{ task: "next", options: { queue: "replayed.next" } }] },
    });
    const release = seen.hold("replayed");
    await peer.send("once", body, { ...properties, expiration: "3000" });
    await seen.saw("replayed");
    await until("the expiry", () => Date.now() > expires);
    release("throw");
    await until("the dead letter", () => peer.depth("once.dead"));
    seen.hold("replayed")("throw");
    assert.equal((await warren("dead", "replay", "once", "--all")).code, 0);
    await until("both reports", () => reports.length === 2 && next.length === 1);
    assert.deepEqual(reports.map(({ json }) => json.status), ["FAILURE", "SUCCESS"]);
    assert.deepEqual(next[0].json[0], [reports[1].json.result]);
  },

  "celery: the hard time limit shortens the timeout": async () => {
    const { python } = await celeryScene();
    const { type, args } = await python(
      `return failure(app.send_task("stall", time_limit=0.2, soft_time_limit=0.1))`,
    );
    assert.deepEqual([type, args], ["TimeLimitExceeded", [
      "The function ran past its timeout of 200ms",
      "timeout",
    ]]);
  },

  "celery: after a crash or a stuck worker, a chain's caller and link_error are told": async () => {
    const { python, deadLetter } = await celeryScene();
    for (const [name, expected] of [["crash", "WorkerLostError"], ["spin", "TimeLimitExceeded"]]) {
      const [first, last, heard] = await python(`
        first = task("${name}").set(queue="dies", time_limit=1).on_error(task("py.hear", "${name}"))
        last = (first | task("py.double") | task("add", 1)).delay()
        return failure(last.parent.parent), failure(last), wait_to_hear("${name}")`);
      assert.deepEqual([first.type, last.type, heard.value], [expected, expected, first.id]);
      await deadLetter(first.id);
    }
  },

  "celery: a compressed task is read": async () => {
    const { python } = await celeryScene();
    const code =
      `return [get(app.send_task("add", ("a" * 999, "b"), compression=name)) for name in ("gzip", "zlib")]`;
    assert.deepEqual(await python(code), Array(2).fill(`${"a".repeat(999)}b`));
  },

  "celery: a chain goes from Python to Warren and back": async () => {
    const { python } = await celeryScene();
    const [result, ids, heard] = await python(`
      steps = task("py.double", 1) | task("add", 10) | task("add", 100) | task("py.hear", "chain").set(countdown=0.1)
      last = (steps | task("py.double") | task("add", 1)).delay()
      ids, one = [], last
      while one: ids, one = [one.id] + ids, one.parent
      return get(last), ids, wait_to_hear("chain")`);
    assert.equal(result, 225);
    assert.deepEqual([heard.value, heard.parent, heard.root], [112, ids[2], ids[0]]);
    assert.match(heard.eta, /^\d{4}-/);
  },

  "celery: an immutable step takes no result, and link may be a list or a chain": async () => {
    const { python } = await celeryScene();
    const results = await python(`
      last = (task("add", 1, 1) | task("add", 3, 4).set(immutable=True)).delay()
      app.send_task("add", (1, 2), link=[task("py.hear", "link"), task("add", 5) | task("py.hear", "linked chain")])
      return get(last), wait_to_hear("link")["value"], wait_to_hear("linked chain")["value"]`);
    assert.deepEqual(results, [7, 3, 8]);
  },

  "celery: a group works by itself and at the end of a chain": async () => {
    const { python } = await celeryScene();
    const results = await python(`
      alone = group(task("add", n, n) for n in range(3)).delay()
      members = lambda: group(task("add", 1), task("py.double"), task("add", 2) | task("py.double"))
      failed = (task("refuse") | members()).delay()
      return get(alone), get((task("add", 5, 5) | members()).delay()), [failure(one)["state"] for one in failed.results]`);
    assert.deepEqual(results, [[0, 2, 4], [11, 20, 24], ["FAILURE", "FAILURE", "FAILURE"]]);
  },

  "celery: what cannot run is a dead letter, and a FAILURE that names the cause": async () => {
    const { python, seen, deadLetter } = await celeryScene();
    const outcomes = await python(`
      send = lambda via=app, **options: via.send_task("seen", ["unserved"], **options)
      sent = [send(chord=task("add")), send(serializer="pickle"), send(protocol_1), send(compression="bzip2"), app.send_task("unknown")]
      return [failure(one) for one in sent]`);
    const causes = [/chord/, /pickle/, /protocol 1/, /x-bz2/, /no handler for the type "unknown"/];
    for (const [index, { id, state, args }] of outcomes.entries()) {
      assert.match(`${state} ${args[0]}`, new RegExp(`^FAILURE .*${causes[index].source}`));
      assert.match((await deadLetter(id))["warren-error-message"], causes[index]);
    }
    assert.deepEqual(seen.of("unserved"), []);
  },

  "celery: a task that Python retries keeps its id and its caller": async () => {
    const { python } = await celeryScene();
    assert.equal(await python(`return get(app.send_task("moved", queue="python"))`), 1);
  },

  "celery: idempotency and transaction go by the task id, whatever the body and reply queue":
    async () => {
      const { python, peer, seen, database } = await celeryScene();
      for (const queue of ["once", "booked"]) {
        const next = await peer.collect(`${queue}.next`);
        const send = (options) =>
          python(`
          link = task("next").set(queue="${queue}.next")
          return get(app.send_task("seen", ["twice"], queue="${queue}", task_id="${queue} 1", link=link, ${options}))`);
        const first = await send("");
        assert.equal(await send(`compression="gzip", retries=1`), first);
        // An inbox row cannot know that its publications were sent, and so sends the same again.
        await until("the link", () => next.length === (queue === "once" ? 1 : 2));
        assert.equal(new Set(next.map(({ headers, text }) => headers.id + text)).size, 1);
        assert.deepEqual(next[0].json[0], [first]);
      }
      assert.equal(seen.of("twice").length, 1);
      assert.equal((await database.query("SELECT FROM bookings")).rowCount, 1);
    },

  "celery: two tasks with one idempotency key each get the result under their own id": async () => {
    const { python } = await celeryScene();
    const [first, second] = await python(
      `return [get(app.send_task("seen", ["keyed"], queue="keyed")) for _ in "12"]`,
    );
    assert.equal(first, second);
  },

  "celery: a workflow reports, and passes its result or failure on, when its run ends":
    async () => {
      const { python } = await celeryScene();
      const [result, failed, id, heard] = await python(`
      flow = lambda **kwargs: task("flow", 1, **kwargs).set(queue="flow")
      good = (flow() | task("py.double")).delay()
      bad = (flow(code="gone") | task("py.double")).delay()
      quiet = flow(code="gone").apply_async(ignore_result=True, link_error=task("py.hear", "flow"))
      return [get(good.parent), get(good)], failure(bad), quiet.id, wait_to_hear("flow")`);
      assert.deepEqual([result, failed.args, heard.value], [[2, 4], ["No stock", "gone"], id]);
    },

  "celery: each task that joins a run, before or after its end, has its own chain sent once":
    async () => {
      const { peer } = await celeryScene();
      const [reports, next] = [await peer.collect("joiners"), await peer.collect("joined.next")];
      const join = (id, queue = "joined.next") => {
        const { body, properties } = taskMessage("any", ["run"], {}, {
          ...{ id, replyTo: "joiners" },
          embed: { chain: [{ task: "next", options: { queue } }] },
        });
        return peer.send("joined", body, properties);
      };
      for (const id of ["first", "second"]) await join(id);
      const headers = { "warren-run": "run", "warren-event": "go" };
      await peer.send("joined", { n: 1 }, { headers });
      await until("two reports", () => reports.length === 2);
      await join("late");
      await join("lost", "nowhere");
      await until("all reports", () => reports.length === 4);
      assert.deepEqual(
        reports.map(({ json }) => `${json.task_id} ${json.status}`).sort(),
        ["first SUCCESS", "late SUCCESS", "lost FAILURE", "second SUCCESS"],
      );
      await until("the next steps", () => next.length >= 3);
      assert.deepEqual(
        next.map(({ headers, json }) => `${headers.parent_id} ${json[0][0].n}`).sort(),
        ["first 1", "late 1", "second 1"],
      );
    },

  "celery: a workflow still takes events, which are in no envelope": async () => {
    const { python, peer } = await celeryScene();
    await peer.send("flow", { n: 5 }, {
      headers: { "warren-run": "waits", "warren-event": "more" },
    });
    const code =
      `return get(app.send_task("flow", [1], {"waits": True}, queue="flow", task_id="waits"))`;
    assert.deepEqual(await python(code), { n: 5 });
  },

  "celery: a next step whose queue is missing fails the chain, with the cause": async () => {
    const { python, deadLetter } = await celeryScene();
    const [first, last] = await python(`
      last = (task("add", 1, 2) | task("next").set(queue="nowhere")).delay()
      return failure(last.parent), failure(last)`);
    assert.deepEqual(last.args, ['The queue "nowhere" does not exist', "unroutable"]);
    assert.equal((await deadLetter(first.id))["warren-error"], "unroutable");
  },

  "celery: a task that expires while it waits for a rate limit does not start": async () => {
    const { python, seen } = await celeryScene();
    // The expiry is set before the first token is taken, so the second token always comes after it.
    const { state } = await python(`
      send = lambda id, **options: app.send_task("seen", [id], queue="limited", **options)
      expires = (datetime.utcnow() + timedelta(seconds=2.5)).isoformat()
      first, second = send("in time"), send("too late", headers={"expires": expires})
      get(first)
      return failure(second)`);
    assert.deepEqual([state, seen.of("too late")], ["REVOKED", []]);
  },

  "celery: a task that expires while a duplicate has its key does not start": async () => {
    const { peer, seen } = await celeryScene();
    const reports = await peer.collect("behind");
    const send = (headers) => {
      const options = { id: "behind", replyTo: "behind", headers };
      const { body, properties } = taskMessage("seen", ["behind"], {}, options);
      return peer.send("once", body, properties);
    };
    const release = seen.hold("behind");
    await send();
    await seen.saw("behind");
    const expires = Date.now() + 1000;
    await send({ expires: new Date(expires).toISOString() });
    await until("the expiry", () => Date.now() > expires);
    // The failure frees the key. Only the first task's retry may then run.
    release("throw");
    await until("both reports", () => reports.length === 2);
    assert.deepEqual(seen.of("behind").map(({ attempt }) => attempt), [1, 2]);
  },

  "celery: a task that began in time is not revoked when its batch or its worker fails":
    async () => {
      const { peer, seen } = await celeryScene();
      await Promise.all([["pairs", "throw"], ["shares", "crash"]].map(async ([queue, verdict]) => {
        const reports = await peer.collect(`${queue}.reports`);
        const reportOf = (id) => reports.find(({ json }) => json.task_id === id);
        // Two tasks have to begin before they expire, in one batch or one worker. If the machine is
        // too slow for that, the round shows nothing, and the next allows more time.
        for (const time of [1000, 4000, 16_000]) {
          const expires = Date.now() + time;
          const headers = { expires: new Date(expires).toISOString() };
          const ids = [1, 2].map((n) => `${queue} ${time} ${n}`);
          const releases = ids.map((id) => seen.hold(id));
          await Promise.all(ids.map((id) => {
            const options = { id, replyTo: `${queue}.reports`, headers };
            const { body, properties } = taskMessage("seen", [id], {}, options);
            return peer.send(queue, body, properties);
          }));
          await until("both tasks", () => ids.every((id) => seen.of(id)[0] ?? reportOf(id)));
          const [first, second] = ids.map((id) => seen.of(id)[0]?.together);
          if (!first || first !== second) {
            for (const release of releases) release();
            await until("both reports", () => ids.every(reportOf));
            continue;
          }
          await until("the expiry", () => Date.now() > expires);
          releases[0](verdict);
          await until("both reports", () => ids.every(reportOf));
          assert.deepEqual(ids.map((id) => reportOf(id).json.status), ["SUCCESS", "SUCCESS"]);
          return assert.deepEqual(ids.map((id) => seen.of(id).length), [2, 2]);
        }
        assert.fail(`No two tasks of "${queue}" began together`);
      }));
    },

  "celery: an expired task is kept if its inbox cannot be asked": async () => {
    const { peer, deadLetter } = await celeryScene();
    const headers = { expires: new Date(Date.now() - 1000).toISOString() };
    const { body, properties } = taskMessage("seen", [], {}, { id: "unasked", headers });
    await peer.send("unasked", body, properties);
    assert.equal((await deadLetter("unasked"))["warren-error"], "crashed");
  },

  "celery: a task that expires during an outage of its database does not start": async () => {
    const { peer, host, seen, database } = await celeryScene();
    const reports = await peer.collect("after outage");
    const send = (id, headers) => {
      const options = { replyTo: "after outage", headers };
      const { body, properties } = taskMessage("seen", [id], {}, options);
      return peer.send("outage", body, properties);
    };
    // This one starts the worker, so that the next waits for the database and for nothing else.
    await send("first in outage", { ignore_result: true });
    await host.logged({ function: "outage", event: "database_down" });
    const expires = Date.now() + 2000;
    await send("outage", { expires: new Date(expires).toISOString() });
    await until("the expiry", () => Date.now() > expires);
    await database.query("ALTER ROLE locked_out LOGIN");
    await until("the report", () => reports.length === 1);
    assert.deepEqual([reports[0].json.status, seen.of("outage")], ["REVOKED", []]);
  },

  "celery: a batch does not wait to fill until its task has expired": async () => {
    const { python } = await celeryScene();
    const [ran, expires] = await python(`
      expires = (time.time() + 6) * 1000
      return get(app.send_task("any", queue="batched", expires=6)), expires`);
    assert.ok(ran < expires);
  },

  "celery: the dashboard's example, with no headers, runs": async () => {
    const { peer } = await celeryScene();
    const body = ENVELOPES.celery.example("billing", { args: [[1, 2]] });
    const { json } = await peer.call("billing", body, { correlationId: "plain" });
    assert.deepEqual([json.task_id, json.status, json.result], ["plain", "SUCCESS", 3]);
  },

  "celery: Warren starts on what Celery has declared": async () => {
    const { python, project, host } = await celeryScene();
    const result = python(`return get(app.send_task("any", queue="later"))`);
    await python(`
      with app.connection() as connection: app.amqp.queues["later"](connection).declare()`);
    project.write(
      "functions/later.js",
      `export const config = { envelope: "celery", exchange: "later" }; export default () => "here";`,
    );
    assert.equal(await result, "here");
    assert.deepEqual(host.find({ function: "later", level: "error" }), []);
  },

  "celery: taskMessage builds what Celery sends": async () => {
    const { python, peer } = await celeryScene();
    await python(`app.send_task("add", [1], {}, queue="captured", task_id="id", reply_to="inbox")`);
    const captured = await peer.take("captured");
    const { body, properties } = taskMessage("add", [1], {}, { id: "id", replyTo: "inbox" });
    // Later releases add headers, such as `stamps`.
    const sent = JSON.parse(JSON.stringify(captured.properties));
    const headers = { ...sent.headers, ...properties.headers, origin: sent.headers.origin };
    assert.deepEqual(sent, { ...properties, headers });
    assert.deepEqual(captured.json, JSON.parse(body));
  },
}, onlyWith("celery", "postgresql"));

// Without /proc, the blocked worker counts as busy, and another starts the task in time.
Deno.test("celery: a task that expires while it waits for its worker does not start", {
  ignore: LINUX_ONLY.ignore || onlyWith("celery", "postgresql").ignore,
}, async () => {
  const { peer } = await celeryScene();
  const reports = await peer.collect("unblocked");
  const block = (until, headers) => {
    const options = { replyTo: "unblocked", headers };
    const { body, properties } = taskMessage("block", [until], {}, options);
    return peer.send("blocked", body, properties);
  };
  // A worker's first task waits for the envelope's code, and would let the next start meanwhile.
  await block(0);
  await until("the first report", () => reports.length === 1);
  const expires = Date.now() + 1000;
  await block(expires + 50);
  await block(0, { expires: new Date(expires).toISOString() });
  await until("all reports", () => reports.length === 3);
  assert.equal(reports.filter(({ json }) => json.status === "REVOKED").length, 1);
});
