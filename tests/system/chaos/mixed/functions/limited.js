import { HELD, RATE } from "./_rate.js";
import { resultOf, settings } from "./_shared.js";

export const config = { ...settings(HELD), rateLimit: RATE };

export default ({ n }, { publish }) => {
  publish("results", resultOf(n), { headers: { began: `${Date.now()}` } });
};
