import manifest from "../../deno.json" with { type: "json" };

/**
 * What `deno run` is given for the `warren` command, since V8 can be set up only from there.
 * The young generation must outlast the messages in flight: it starts at 8 MB, and grows while many
 * survive. V8 would then begin to make such objects old from the start, and each dead one would keep
 * its young neighbours alive. Threads to help a young collection cost more than they save.
 *
 * V8 also optimizes a function after a tenth of its usual number of calls. Much of a message's path
 * runs once for each read or write, and would stay slow for tens of thousands of messages.
 */
export const DENO_FLAGS: string[] = manifest.tasks.warren.split(" ")
  .filter((word) => word.startsWith("-"));
