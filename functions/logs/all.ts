// Publish and subscribe: every running host prints every line.
//
//   warren send --exchange logs any "Disk almost full"

import type { Config } from "warren";

export const config: Config = {
  exchange: { name: "logs", type: "fanout", durable: false },
  broadcast: true,
  body: "text",
};

export default (line: string): void => console.log(line);
