// Places an order, and arranges for it to close if it is still unpaid when its time is up.
//
//   warren call orders.place '{"id": "A-1", "payWithin": "10s"}'
//   warren call orders.book '{"id": "A-1", "to": "paid"}'

import type { Context } from "warren";

export default async (
  { id, payWithin = "30m" }: { id: string; payWithin?: string },
  { call, publish }: Context,
): Promise<unknown> => {
  // This goes out only if the function succeeds. It waits in the broker, so it outlives the host.
  publish("orders.close", { id }, { delay: payWithin });
  return await call("orders.book", { id, to: "unpaid" });
};
