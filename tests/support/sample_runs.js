// A workflow whose runs can be brought into each state that `warren runs` and the Runs page show.

import { runsOf } from "./workflows.js";

/** Each field of an order brings about one kind of trouble, until `mend` ends it. */
const ORDER = `
  import { PermanentError } from "warren";

  export const config = {
    queue: "orders.in",
    workflow: { id: (order) => order.id, keep: "2d" },
    retry: { attempts: 2, delay: 1 },
  };

  export default async (order, ctx) => {
    const unlessMended = async (broken, message) => {
      if (broken && !await ctx.call("mended", { id: order.id })) throw new Error(message);
    };
    await ctx.step("reserve", () => order.hold ?? { hold: 7 }, {
      undo: () => unlessMended(order.stuck, "The warehouse is closed"),
    });
    for (let n = 0; n < (order.steps ?? 0); n += 1000) {
      const length = Math.min(1000, order.steps - n);
      await Promise.all(Array.from({ length }, (_, at) => ctx.step("pack", () => n + at)));
    }
    if (order.lost) await ctx.step("announce", ({ publish }) => publish("nowhere", "shipped"));
    if (order.refusal) throw new PermanentError(order.refusal, { code: "refused" });
    await ctx.step("charge", () => unlessMended(order.declined, "The card was declined"));
    if (order.quick) return { shipped: true };
    return (await ctx.waitFor("paid", { timeout: "30m" })).value;
  };`;

const MENDED = `
  export const config = { idle: false };
  const mended = new Set();
  export default ({ id, now }) => (now && mended.add(id), mended.has(id));`;

export const ORDER_FILES = { "functions/order.js": ORDER, "functions/mended.js": MENDED };

/** For a scene with `ORDER_FILES`. `setting` is its WARREN_STORE. */
export async function ordersOf(scene, setting) {
  const runs = await runsOf(scene, setting);
  const reaches = (id, state) => runs.reaches("orders.in", id, state);
  return {
    ...runs,
    reaches,
    /** Starts a run, and waits until it is in `state`. */
    async place(id, state, order = {}) {
      await scene.peer.send("orders.in", { id, ...order });
      return await reaches(id, state);
    },
    /** From now on, the run's failing steps and undos succeed. */
    mend: (id) => scene.peer.call("mended", { id, now: true }),
  };
}
