// Routing: only the lines whose routing key is one of these.
//
//   warren send --exchange direct_logs error "Disk full"

import type { Config, Context } from "warren";

export const config: Config = {
  exchange: { name: "direct_logs", type: "direct", durable: false },
  routingKey: ["warning", "error"],
  body: "text",
};

export default (line: string, { message }: Context): void => {
  console.log(`${message.routingKey}: ${line}`);
};
