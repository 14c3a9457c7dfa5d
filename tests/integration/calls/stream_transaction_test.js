import assert from "node:assert/strict";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { postgres } from "../../support/postgres.js";
import { scene } from "../../support/scene.js";
import { drain } from "../../support/streams.js";

Deno.test("stream: in a transaction, no value goes out before the commit", async () => {
  await using server = await postgres();
  const database = await server.database();
  await database.query("CREATE TABLE bookings (id text)");
  await using fixture = await scene({
    ...checkoutImports(),
    "functions/book.js": `import pg from "pg";
      export const config = { transaction: new pg.Pool({ connectionString: "${database.url}" }) };
      export default async function* (id, { tx }) {
        yield "begun";
        await tx.query("INSERT INTO bookings VALUES ($1)", [id]);
        if (id === "bad") throw new Error("Late");
        yield id;
      }`,
  });
  await using client = await connect(fixture.vhost.url);
  assert.deepEqual(await drain(client.stream("book", "good")), { values: ["begun", "good"] });
  const { values, error } = await drain(client.stream("book", "bad"));
  assert.deepEqual([values, error.code], [[], "failed"]);
  assert.deepEqual((await database.query("SELECT id FROM bookings")).rows, [{ id: "good" }]);
});
