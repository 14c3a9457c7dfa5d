import assert from "node:assert/strict";
import { project } from "../../support/project.js";

Deno.test("where there is no /proc, one run of ps reads every worker", async () => {
  const path = Deno.env.get("PATH");
  await using files = await project({
    "ps": `#!/bin/sh\necho run >> "$0.log"\nPATH='${path}' exec ps "$@"`,
  });
  Deno.chmodSync(files.path("ps"), 0o755);
  // In a process of its own, since test files that run side by side share their environment.
  const script = `import { residentBytesByPs } from "${
    import.meta.resolve("../../../host/workers/memory.ts")
  }";
    const held = new Uint8Array(2 ** 27).fill(1);
    const small = new Deno.Command("/bin/sh", { stdin: "piped" }).spawn();
    const gone = new Deno.Command("/bin/sh", { stdin: "null" }).spawn();
    await gone.status;
    const sizes = await Promise.all([Deno, small, gone].map(({ pid }) => residentBytesByPs(pid)));
    await small.stdin.close();
    console.log(JSON.stringify([...sizes, await residentBytesByPs(Deno.pid), held.length]));`;
  const { stdout } = await new Deno.Command(Deno.execPath(), {
    args: ["eval", script],
    env: { PATH: files.root },
  }).output();
  const [large, small, gone, later, held] = JSON.parse(new TextDecoder().decode(stdout));
  assert.ok(large > held && later > held && small > 0 && small < held / 8, `${[large, small]}`);
  assert.equal(gone, 0);
  assert.equal(Deno.readTextFileSync(files.path("ps.log")), "run\nrun\n");
});
