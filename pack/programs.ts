/** Runs a program to its end. If it fails, throws with what it printed. */
export async function run(program: string, args: string[], cwd: string): Promise<void> {
  const { success, stderr } = await new Deno.Command(program, { args, cwd }).output();
  if (success) return;
  throw new Error(`${program} ${args.join(" ")} failed:\n${new TextDecoder().decode(stderr)}`);
}

export async function inTempFolder(
  work: (folder: string) => Promise<void>,
  dir?: string,
): Promise<void> {
  const folder = Deno.realPathSync(Deno.makeTempDirSync({ dir, prefix: "warren-pack-" }));
  try {
    await work(folder);
  } finally {
    Deno.removeSync(folder, { recursive: true });
  }
}
