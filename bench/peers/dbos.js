// A DBOS workflow of three steps for each request.

import { DBOS } from "@dbos-inc/dbos-sdk";
import { consume } from "./consumer.js";
import { task } from "./task.js";

const workflow = DBOS.registerWorkflow(async (input) => {
  for (const name of ["one", "two", "three"]) {
    input = await DBOS.runStep(() => Promise.resolve(input), { name });
  }
  return input;
}, { name: "flow" });

DBOS.setConfig({ name: "bench", systemDatabaseUrl: task.database, logLevel: "error" });
await DBOS.launch();

await consume((input, { messageId }) => DBOS.withNextWorkflowID(messageId, () => workflow(input)));
