let file;

/** Notes `fact` in a file that outlives every fault, and that Warren knows nothing of. */
export function witness(fact) {
  file ??= Deno.openSync(Deno.env.get("WITNESSED"), { append: true });
  file.writeSync(new TextEncoder().encode(`${JSON.stringify(fact)}\n`));
}
