import assert from "node:assert/strict";
import { checkoutImports } from "../support/checkout_imports.js";
import { project } from "../support/project.js";

const FILES = {
  "functions/plain.ts": `import { reply } from "warren";
    export default async (order: { id: string }) => reply({ id: order.id, at: new Date() });`,
  "functions/optional.ts": `export default (name = "world") => name.length;`,
  "functions/json.ts": `type Json = string | Json[] | { [key: string]: Json };
    export default (value: Json): Json => value;`,
  "functions/batch.ts": `export const config = { batch: { size: 2 } };
    export default (ids: string[]) => ids.map((id) => id ? id.length : new Error("empty"));`,
  "functions/zod.ts": `import type { Config, Handler } from "warren";
    import { z } from "zod";
    export const config = {
      input: z.object({ n: z.string().transform(Number), by: z.number().default(2) }),
      output: z.object({ product: z.number() }),
    } satisfies Config;
    export default (({ n, by }) => ({ product: n * by })) satisfies Handler<typeof config>;
    // @ts-expect-error: not what the output schema takes
    (() => ({ product: "1" })) satisfies Handler<typeof config>;`,
  "functions/valibot.ts": `import type { Config, Input } from "warren";
    import * as v from "valibot";
    export const config = { input: v.object({ tags: v.array(v.string()) }) } satisfies Config;
    export default (input: Input<typeof config>) => input.tags.length;`,
  "functions/count.ts":
    `export default async function* (to: number) { yield { to, at: new Date() }; }`,
  "functions/file.ts": `export default async function* () { yield new Uint8Array(); }`,
  "functions/response.ts": `export default () => new Response();`,
  "functions/any.ts": `export default (text: string) => JSON.parse(text);`,
  "main.ts": `import { connect } from "warren/client";
    import { run, testHost } from "warren/testing";
    import type * as plain from "./functions/plain.ts";
    import type * as optional from "./functions/optional.ts";
    import type * as json from "./functions/json.ts";
    import type * as batch from "./functions/batch.ts";
    import type * as zod from "./functions/zod.ts";
    import type * as count from "./functions/count.ts";
    import type * as file from "./functions/file.ts";
    import type * as response from "./functions/response.ts";
    import type * as any from "./functions/any.ts";
    import * as valibot from "./functions/valibot.ts";

    type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends (<T>() => T extends B ? 1 : 2) ? true : false;
    const is = <Wanted>() => <Got>(_: Got, ..._fails: Same<Wanted, Got> extends true ? [] : [never]) => {};
    const client = await connect();

    is<{ id: string; at: string }>()(await client.call<typeof plain>("q", { id: "a" }));
    is<number>()(await client.call<typeof optional>("q"));
    is<number>()(await client.call<typeof batch>("q", "a"));
    is<{ product: number }>()(await client.call<typeof zod>("q", { n: "1" }, { timeout: "1s" }));
    is<number>()(await client.call<typeof valibot>("q", { tags: [] }));
    is<number | undefined>()((await run(valibot, {})).result);
    is<unknown>()((await run({ default: { sum: (all: number[]) => all.length } }, [])).result);
    const host = await testHost();
    is<number>()(await host.call<typeof valibot>("q", { tags: [] }));
    is<string | undefined>()((await host.run("q", 1))?.steps[0].name);
    is<unknown>()(await client.call("q"));
    is<{ to: number; at: string }[]>()(await client.call<typeof count>("q", 1));
    for await (const one of client.stream<typeof count>("q", 1)) is<{ to: number; at: string }>()(one);
    is<Uint8Array>()(await client.call<typeof file>("q"));
    is<unknown>()(await client.call<typeof response>("q"));
    is<any>()(await client.call<typeof any>("q", "1"));
    await client.call<typeof json>("q", [{ a: ["b"] }]);
    // @ts-expect-error: the check itself can fail
    is<string>()(await client.call<typeof optional>("q"));
    // @ts-expect-error: the input is required
    await client.call<typeof plain>("q");
    // @ts-expect-error: id is a string
    await client.send<typeof plain>("q", { id: 1 });
    // @ts-expect-error: a caller sends what the schema takes, not what it makes
    await client.call<typeof zod>("q", { n: 1 });
    // @ts-expect-error: tags are strings
    await client.call<typeof valibot>("q", { tags: [1] });
    // @ts-expect-error: only an event can be delayed
    await client.call("q", 1, { delay: "1s" });`,
};

Deno.test("input and result types come from a function's schemas, or else its signature", async () => {
  await using files = await project({ ...checkoutImports(), ...FILES });
  const options = { args: ["check", "main.ts"], cwd: files.root, env: { NO_COLOR: "1" } };
  const { code, stderr } = await new Deno.Command(Deno.execPath(), options).output();
  assert.equal(code, 0, new TextDecoder().decode(stderr));
});
