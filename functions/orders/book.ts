// Stands in for your database, where this would be
//
//   UPDATE orders SET status = $to WHERE id = $id AND status = 'unpaid'
//
// Only an unpaid order can change, so a message that arrives twice does no harm.

import { type Config, PermanentError } from "warren";

type Status = "unpaid" | "paid" | "closed";

// One worker that stays, since the orders are in its memory.
export const config: Config = { concurrency: 1, idle: false };

const orders = new Map<string, Status>();

export default ({ id, to }: { id: string; to: Status }): { id: string; status?: Status } => {
  if (!orders.has(id) && to !== "unpaid") {
    throw new PermanentError(`There is no order ${id}`, { code: "not_found" });
  }
  if ((orders.get(id) ?? "unpaid") === "unpaid") orders.set(id, to);
  return { id, status: orders.get(id) };
};
