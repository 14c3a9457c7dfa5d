import { getLogger } from "@logtape/logtape";
import { nearest } from "../config/explain.ts";
import type { Place } from "../registry/project.ts";
import { scan } from "../registry/scan.ts";
import { Inspector } from "../workers/inspector.ts";
import { type Invocation, type Options, UsageError } from "./command.ts";
import { wholeNumber } from "./settings.ts";

const log = getLogger(["warren", "host"]);

export const INSPECT_OPTIONS: Options = {
  "inspect": { value: "NAME", help: "Open a debugger port on that function's worker" },
  "inspect-port": { value: "PORT", help: "That port, on 127.0.0.1 (9229)" },
};

/** Undefined without --inspect. */
export function openInspector(invocation: Invocation, { folder }: Place): Inspector | undefined {
  const name = invocation.text("inspect")?.normalize();
  if (name === undefined) {
    if (invocation.has("inspect-port")) throw new UsageError("--inspect-port needs --inspect NAME");
    return undefined;
  }
  const names = [...scan(folder).keys()];
  if (!names.includes(name)) {
    const guess = names.length > 0 ? `. Did you mean "${nearest(name, names)}"?` : "";
    throw new UsageError(`--inspect names "${name}", which is no function${guess}`);
  }
  const port = wholeNumber("--inspect-port", invocation.text("inspect-port") ?? "9229", 0, 65535);
  try {
    const inspector = new Inspector(name, port);
    log.info("A debugger can attach at {url}", {
      event: "inspect",
      function: name,
      url: inspector.url,
    });
    return inspector;
  } catch (error) {
    if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    throw new Error(`The debugger's port ${port} is in use. Name another with --inspect-port`);
  }
}
