import assert from "node:assert/strict";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";

const REPORT = `export default () =>
  [Object.keys(Deno.env.toObject()).join(), Deno.permissions.querySync({ name: "net" }).state];`;

Deno.test("for each key, the narrowest pattern or name wins, in any order", async () => {
  const permissions = {
    "orders.refunds.*": { env: ["REFUNDS"] },
    "orders.refunds.a": { env: ["OWN"] },
    "orders.refunds.a*": { env: ["PREFIX"], net: true },
    "orders.closed.*": { all: false },
    "orders.*": { env: ["ORDERS"], net: false },
    "*": { env: ["ALL"] },
  };
  const expected = {
    "orders": ["ALL", "granted"],
    "ordersX": ["ALL", "granted"],
    "orders.create": ["ORDERS", "prompt"],
    "orders.closed.a": ["", "prompt"],
    "orders.refunds.b": ["REFUNDS", "prompt"],
    "orders.refunds.a": ["OWN", "granted"],
    "orders.refunds.ab": ["PREFIX", "granted"],
  };
  const files = Object.keys(expected).map((name) => `functions/${name.replaceAll(".", "/")}.js`);
  await using fixture = await scene({
    "deno.json": { warren: { permissions } },
    ...Object.fromEntries(files.map((file) => [file, REPORT])),
  }, { env: { ALL: "1", ORDERS: "1", REFUNDS: "1", OWN: "1", PREFIX: "1" } });
  for (const [name, report] of Object.entries(expected)) {
    assert.deepEqual((await fixture.peer.call(name)).json, report, name);
  }
  assert.deepEqual(fixture.host.find({ message: /no function/ }), []);
});

Deno.test("a pattern that matches nothing is reported, and a bad one stops only its own", async () => {
  const permissions = {
    "order.*": {},
    "*.create": {},
    "mail.*": { nett: false },
    "resize": { ffi: ["npm:sharp@0.35"] },
  };
  await using files = await project({
    "deno.json": { warren: { permissions } },
    "functions/orders/create.js": REPORT,
    "functions/mail/send.js": REPORT,
    "functions/resize.js": REPORT,
  });
  const { code, stdout, stderr } = await files.run(["check"]);
  assert.match(stderr, /"order\.\*", which matches no function\. Did you mean "orders\.\*"/);
  assert.match(stderr, /"\*\.create", which matches no function\. A \* counts only at the end/);
  assert.match(stderr, /mail\/send\.js: .*permissions\["mail\.\*"\].*nett/);
  assert.match(stderr, /resize\.js: .*ffi.*without a version, such as "npm:sharp"/);
  assert.deepEqual([code, stdout.trim()], [1, "3 functions, 4 problems"]);
});
