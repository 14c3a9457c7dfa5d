import { join } from "node:path";
import { CHECKOUT } from "./project.js";

/** A project's deno.json that can import whatever the checkout can: warren, zod, valibot and so on. */
export function checkoutImports() {
  const { imports } = JSON.parse(Deno.readTextFileSync(join(CHECKOUT, "deno.json")));
  const entries = Object.entries(imports)
    .map(([name, to]) => [name, to.startsWith(".") ? join(CHECKOUT, to) : to]);
  return {
    "deno.json": { imports: Object.fromEntries(entries) },
    "deno.lock": Deno.readTextFileSync(join(CHECKOUT, "deno.lock")),
  };
}
