import { resultOf, settings } from "./_shared.js";

// Whatever this needs is down for one second in every five.
export const config = { ...settings(32), breaker: { after: 5, wait: 100 } };

export default ({ n }, { publish }) => {
  if (Date.now() % 5000 < 1000) throw new Error("Not yet");
  publish("results", resultOf(n));
};
