// The shop's own database, which is not Warren's store.

import { createClient } from "@redis/client";

export interface Purchase {
  purchase: string;
  buyer: string;
  item: string;
}

// A host can die after this has run and before Warren has recorded that. So the purchase's id is
// written in the same transaction as the charge, and a second run finds it.
const SELL = `
  local stock, sold, charges, purchase, buyer = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
  if redis.call("SISMEMBER", sold, purchase) == 1 then return 1 end
  if tonumber(redis.call("GET", stock) or 0) < 1 then return 0 end
  redis.call("DECR", stock)
  redis.call("SADD", sold, purchase)
  redis.call("RPUSH", charges, buyer)
  return 1`;

const database = createClient({
  url: Deno.env.get("SALE_DATABASE") ?? "redis://127.0.0.1:6379",
  socket: { reconnectStrategy: false },
});
// The call that meets a failure reports it, and the next call connects again.
database.on("error", () => {});
let connected: Promise<unknown>;

/** Takes one from the stock and charges the buyer. False if there is none left. */
export async function sell({ purchase, buyer, item }: Purchase): Promise<boolean> {
  if (!database.isOpen) connected = database.connect();
  await connected;
  const keys = [`sale:stock:${item}`, `sale:sold:${item}`, `sale:charges:${item}`];
  return await database.eval(SELL, { keys, arguments: [String(purchase), buyer] }) === 1;
}
