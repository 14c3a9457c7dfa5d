import assert from "node:assert/strict";
import { utf8 } from "../../host/message/bytes.ts";
import { nestjs } from "../../host/message/envelopes/nestjs.ts";

Deno.test("a NestJS error reply has its request's id, or else the correlationId", () => {
  const idFor = (body) =>
    nestjs.wrapError({}, { body: utf8(body), properties: { correlationId: "property" } }).id;
  assert.equal(idFor('{"pattern":"p","data":1,"id":"own"}'), "own");
  assert.equal(idFor('{"id":"own","pattern":"p","data":{"id":"inner"}}'), "own");
  const large = JSON.stringify({ data: "x".repeat(70_000), id: "own" });
  for (const body of ['{"pattern":"p"}', "null", 'not JSON "id":"own"}', large]) {
    assert.equal(idFor(body), "property");
  }
});
