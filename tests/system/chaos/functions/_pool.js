import pg from "pg";

export const pool = new pg.Pool({ connectionString: Deno.env.get("DATABASE_URL"), max: 16 });
