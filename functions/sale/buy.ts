// A flash sale: many more buyers than stock, who all press the button twice.
//
//   redis-cli set sale:stock:lamp 100
//   warren call sale.buy '{"purchase": "p-1", "buyer": "ada", "item": "lamp"}'
//
// Set SALE_DATABASE in functions/.env if that Redis is not on this machine.

import { type Config, PermanentError } from "warren";
import { type Purchase, sell } from "./_shop.ts";

export const config: Config = {
  // A second press gets the first one's answer, and does not reach the database.
  idempotency: { key: ({ purchase }: Purchase) => purchase },
  // What the database can take, from all hosts together. The rest of the rush waits in the queue.
  rateLimit: { limit: 500, per: "1s", burst: 100 },
};

export default async (order: Purchase): Promise<{ purchase: string; sold: boolean }> => {
  if (typeof order.buyer !== "string" || typeof order.item !== "string") {
    throw new PermanentError("A purchase needs a buyer and an item", { code: "bad_input" });
  }
  return { purchase: order.purchase, sold: await sell(order) };
};
