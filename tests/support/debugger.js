import { createRequire } from "node:module";
import { npmPackages } from "./npm_packages.js";
import { until } from "./wait.js";

/** Attaches chrome-remote-interface to the target that `port` lists, as an editor would. */
export async function attachDebugger(port) {
  const require = createRequire(`${await npmPackages()}/`);
  const connect = require("chrome-remote-interface");
  const { generatedPositionFor, originalPositionFor, TraceMap, LEAST_UPPER_BOUND } = require(
    "@jridgewell/trace-mapping",
  );
  const place = { host: "127.0.0.1", port };
  const target = await until("a target", async () => (await connect.List(place))[0]);
  const client = await connect({ ...place, target, local: true });
  const scripts = [];
  const pauses = [];
  client.Debugger.scriptParsed((script) => scripts.push(script));
  client.Debugger.paused((pause) => pauses.push(pause));
  const detached = new Promise((resolve) => client.on("disconnect", resolve));
  await client.Runtime.enable();
  await client.Debugger.enable();
  const mapOf = ({ sourceMapURL }) => new TraceMap(atob(sourceMapURL.split(",")[1]));

  return {
    target,
    client,
    detached,
    /** `line` counts from 1, in the TypeScript. */
    async breakAt(file, line) {
      const script = scripts.find(({ url }) => url.endsWith(file));
      const map = mapOf(script);
      const original = { source: map.resolvedSources[0], line, column: 0, bias: LEAST_UPPER_BOUND };
      const { line: generated, column: columnNumber } = generatedPositionFor(map, original);
      const { url } = script;
      await client.Debugger.setBreakpointByUrl({ url, lineNumber: generated - 1, columnNumber });
    },
    /** Waits for the next pause. Gives its line in the TypeScript, and a way to read variables. */
    async paused() {
      const [{ location, callFrameId }] = (await until("a pause", () => pauses.shift())).callFrames;
      const map = mapOf(scripts.find(({ scriptId }) => scriptId === location.scriptId));
      const generated = { line: location.lineNumber + 1, column: location.columnNumber };
      const read = async (expression) =>
        (await client.Debugger.evaluateOnCallFrame({ callFrameId, expression })).result.value;
      return { line: originalPositionFor(map, generated).line, read };
    },
    resume: () => client.Debugger.resume(),
    [Symbol.asyncDispose]: () => client.close(),
  };
}
