// Topics: in a key, * stands for one word and # for any number of them.
//
//   warren send --exchange topic_logs kern.critical "Out of memory"

import type { Config, Context } from "warren";

export const config: Config = {
  exchange: { name: "topic_logs", type: "topic", durable: false },
  routingKey: ["kern.#", "*.critical"],
  body: "text",
};

export default (line: string, { message }: Context): void => {
  console.log(`${message.routingKey}: ${line}`);
};
