// Calls two other functions side by side. Both calls end by this one's deadline.
//
//   curl localhost:8080/checkout --json '{"item": "tea", "count": 2}'

import { type Config, type Context, type Input, PermanentError } from "warren";
import { z } from "zod";

export const config = {
  http: "POST /checkout",
  input: z.object({ item: z.string(), count: z.int().positive().default(1) }),
  timeout: "10s",
} satisfies Config;

export default async ({ item, count }: Input<typeof config>, { call }: Context) => {
  const [cents, left] = await Promise.all([
    call<number | null>("shop.price", item),
    call<number>("shop.stock", item),
  ]);
  if (cents === null) throw new PermanentError(`We do not sell ${item}`, { code: "unknown_item" });
  if (left < count) throw new PermanentError(`Only ${left} left`, { code: "out_of_stock" });
  return { item, count, cents: cents * count };
};
