// Tests install what they need themselves. Doing it first keeps it out of their time limits.

import { systemInstallation } from "../host/cli/local_broker/mod.ts";
import { playwright } from "../tests/support/browser.js";
import { npmPackages } from "../tests/support/npm_packages.js";
import { need } from "../tests/support/programs.js";

// First, since the RabbitMQ 4 build is waiting for it.
await need("debootstrap");
await systemInstallation(console.error);
await need(
  "pika",
  "amqp-tools",
  "jdk",
  "java-client",
  "openssl",
  "chromium",
  "promtool",
  "redis-server",
  "postgresql",
  "pgbouncer",
  "celery",
);
await Promise.all([npmPackages(), playwright()]);
