import { settings } from "./_shared.js";

export const config = settings(32);

export default async ({ n, kind }, { call, publish }) => {
  const target = kind === "call by name" ? "callee" : { exchange: "warren", routingKey: "callee" };
  publish("results", await call(target, { n }, { timeout: "5s" }));
};
