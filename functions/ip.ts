// Says what kind of network an address belongs to. The schema refuses a bad address, with a 400.
//
//   curl "localhost:8080/ip?address=192.168.1.20"

import type { Config, Input } from "warren";
import { z } from "zod";

export const config = {
  http: "GET /ip",
  input: z.object({ address: z.ipv4() }),
} satisfies Config;

const NETWORKS = {
  "10.0.0.0/8": "private",
  "100.64.0.0/10": "carrier-grade NAT",
  "127.0.0.0/8": "loopback",
  "172.16.0.0/12": "private",
  "192.0.2.0/24": "documentation",
  "192.168.0.0/16": "private",
  "224.0.0.0/4": "multicast",
};

const toNumber = (address: string): number =>
  address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);

function contains(network: string, address: string): boolean {
  const [first, bits] = network.split("/");
  return (toNumber(first) ^ toNumber(address)) >>> 32 - Number(bits) === 0;
}

export default ({ address }: Input<typeof config>) => {
  const [network, kind] = Object.entries(NETWORKS).find(([one]) => contains(one, address)) ?? [];
  return { address, network, kind: kind ?? "unlisted" };
};
