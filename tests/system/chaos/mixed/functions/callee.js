import { resultOf, settings } from "./_shared.js";

export const config = { ...settings(16), routingKey: "callee" };

export default ({ n }) => resultOf(n);
