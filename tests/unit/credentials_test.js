import assert from "node:assert/strict";
import { Credentials } from "../../host/log/credentials.ts";
import { toAmqpHeaders } from "../../host/message/http.ts";
import { encodeTable } from "../../host/message/table.ts";

const task = (token) => ({
  message: {
    properties: { headers: encodeTable(toAmqpHeaders({ headers: { "x-token": token } })) },
  },
});

Deno.test("a credential is masked as it is, inside JSON, and where a text was cut", () => {
  const credentials = new Credentials().add({ items: [task("secret"), task("secret\\longer")] });
  const texts = ["a secret\\longer", JSON.stringify("secret\\longer"), "a secr…", "a section…"];
  assert.deepEqual(texts.map((text) => credentials.mask(text)), [
    "a ***",
    '"***"',
    "a ***",
    "a section…",
  ]);
});

Deno.test("the credentials that were used longest ago are forgotten first", () => {
  const credentials = new Credentials();
  for (const token of ["first-1", "second-2", "first-1", "third-3"]) credentials.add(task(token));
  const masked = () => credentials.mask("first-1 second-2 third-3");
  assert.equal(masked(), "*** *** ***");
  credentials.keepNewest(2, Infinity);
  assert.equal(masked(), "*** second-2 ***");
  credentials.keepNewest(2, 10);
  assert.equal(masked(), "first-1 second-2 ***");
});
