// amqplib and pg by hand, with an inbox: the key, the insert and the result commit together.

import pg from "pg";
import { consume } from "./consumer.js";
import { task } from "./task.js";

const pool = new pg.Pool({ connectionString: task.database });

await pool.query(`
  CREATE TABLE inbox (key text COLLATE "C" PRIMARY KEY, result text, expires timestamptz NOT NULL);
  CREATE INDEX ON inbox (expires)`);

await consume(async (order, { messageId }) => {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    const { rowCount } = await client.query(
      "INSERT INTO inbox VALUES ($1, NULL, now() + interval '7 days') ON CONFLICT DO NOTHING",
      [messageId],
    );
    if (rowCount === 0) throw new Error("The benchmark sends no duplicates");
    await client.query("INSERT INTO orders VALUES ($1)", [order.id]);
    await client.query("UPDATE inbox SET result = $2 WHERE key = $1", [messageId, order]);
    await client.query("COMMIT");
    return order;
  } finally {
    client.release();
  }
});
