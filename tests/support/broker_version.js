import { systemInstallation } from "../../host/cli/local_broker/mod.ts";
import { rabbitmq4 } from "./rabbitmq4.js";

export const wantedVersion = Deno.env.get("WARREN_TEST_RABBITMQ") || "system";

/** The RabbitMQ that this run's nodes are started from. */
export function testInstallation() {
  if (wantedVersion === "system") return systemInstallation(console.error);
  if (wantedVersion === "4") return rabbitmq4();
  throw new Error(`WARREN_TEST_RABBITMQ must be "4" or "system", not "${wantedVersion}"`);
}
