// An RPC server. The reply goes to the request's replyTo, with its correlationId.
//
//   warren call fib 30

import { type Config, PermanentError } from "warren";

export const config: Config = { queue: "rpc_queue", timeout: "10s" };

const fib = (n: number): number => n < 2 ? n : fib(n - 1) + fib(n - 2);

export default (input: string | number): number => {
  if (!/^\d+$/.test(String(input).trim())) {
    throw new PermanentError("Send a whole number, 0 or more", { code: "not_a_count" });
  }
  return fib(Number(input));
};
