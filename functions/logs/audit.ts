// Headers: only the lines that carry both of these, whatever their routing key.
//
//   warren send --exchange header_logs any "Ada signed in" -H kind=audit -H region=eu

import type { Config } from "warren";

export const config: Config = {
  exchange: { name: "header_logs", type: "headers" },
  match: { all: { kind: "audit", region: "eu" } },
  body: "text",
};

export default (line: string): void => console.log(line);
