// Runs when an order's time is up. If it throws, it is tried again with backoff.

import type { Context } from "warren";

export default async ({ id }: { id: string }, { call, log }: Context): Promise<void> => {
  const { status } = await call<{ status: string }>("orders.book", { id, to: "closed" });
  log.info(`Order ${id} is ${status}`);
};
