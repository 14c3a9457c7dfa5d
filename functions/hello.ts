// A function consumes the queue that has its name. It needs no config: this one is here because
// RabbitMQ's first tutorial declares "hello" as a quorum queue.
//
//   warren call hello Ada

import type { Config } from "warren";

export const config: Config = { queue: { type: "quorum" } };

export default (name: string = "world"): string => `Hello, ${name}!`;
