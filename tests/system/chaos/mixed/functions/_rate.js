/** The rate limit of limited.js, which the ledger checks. */
export const RATE = { limit: 25, per: 1000, burst: 5 };

/** The most messages that it holds in one host. */
export const HELD = 8;
