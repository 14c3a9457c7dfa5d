// An item's price in cents. It has no `http`, so only the broker's clients can reach it.

const CENTS = new Map([["tea", 450], ["teapot", 2900]]);

export default (item: string): number | null => CENTS.get(item) ?? null;
