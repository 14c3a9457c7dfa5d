import manifest from "../../deno.json" with { type: "json" };

/**
 * What `deno run` is given for the `warren` command. V8's young generation can be sized only from
 * there. Unbounded, it takes a busy host 50 MB more and gains no speed. A smaller one is collected
 * so often that messages in flight outlive it, and threads to help cost more than they save.
 */
export const DENO_FLAGS: string[] = manifest.tasks.warren.split(" ")
  .filter((word) => word.startsWith("-"));
