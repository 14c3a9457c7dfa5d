// As much of the package pg as Warren uses, so that no one needs its types.

/** `ctx.tx`: a `pg` client with a transaction open on it. */
export interface Transaction {
  // deno-lint-ignore no-explicit-any
  query<Row = any>(
    query: string | { text: string; values?: unknown[] },
    values?: unknown[],
  ): Promise<{ rows: Row[]; rowCount: number | null }>;
}

/** A `pg.Pool`. */
export interface Pool {
  connect(): Promise<unknown>;
  readonly totalCount: number;
}
