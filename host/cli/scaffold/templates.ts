/** A function and its test, by their paths under the functions folder. */
export function functionFiles(name: string): Record<string, string> {
  const path = name.replaceAll(".", "/");
  const file = `./${name.split(".").at(-1)}.ts`;
  return {
    [`${path}.ts`]: `// Consumes the queue "${name}". Try it with: warren call ${name} Ada

import type { Config, Context } from "warren";

export const config = { timeout: "30s" } satisfies Config;

export default (name: string | undefined, ctx: Context): string => {
  ctx.log.info("Greeting", { name });
  return \`Hello, \${name ?? "world"}!\`;
};
`,
    [`${path}_test.ts`]: `import assert from "node:assert/strict";
import { run } from "warren/testing";
import * as fn from "${file}";

Deno.test("${name} greets by name", async () => {
  const { result, error } = await run(fn, "Ada");
  assert.equal(error, undefined);
  assert.equal(result, "Hello, Ada!");
});
`,
  };
}
