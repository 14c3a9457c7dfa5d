// Reserves an order, waits for its payment, and releases it if none comes. The run survives a restart.
//
//   warren send orders.fulfil '{"id": "A-1", "payWithin": "30s"}'
//   warren runs notify orders.fulfil A-1 paid '{"card": "4242"}'
//   warren runs show orders.fulfil A-1

import { type Config, type Context, PermanentError } from "warren";

type Order = { id: string; payWithin?: string };

export const config: Config = { workflow: { id: (order: Order) => order.id } };

export default async ({ id, payWithin = "30m" }: Order, { step, waitFor, log }: Context) => {
  // Each log line stands in for a call to your warehouse or your payment service.
  await step("reserve", () => log.info(`Reserved ${id}`), {
    undo: () => log.info(`Released ${id}`),
  });
  const paid = await waitFor<{ card: string }>("paid", { timeout: payWithin });
  if (!paid) throw new PermanentError("Not paid in time", { code: "unpaid" });
  await step("charge", ({ key }) => log.info(`Charged ${id}`, { idempotencyKey: key }), {
    undo: () => log.info(`Refunded ${id}`),
  });
  await step("ship", () => log.info(`Shipped ${id}`));
  return { id, status: "shipped" };
};
