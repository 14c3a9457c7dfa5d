// Deno's `spawnSync` hides a denial: it returns as if the program had run and printed nothing.

/** Makes the synchronous functions of node:child_process throw at a denial, as `Deno.Command` does. */
export function exposeSpawnDenials(): void {
  // deno-lint-ignore no-process-global
  const module = process.getBuiltinModule("node:child_process");
  for (const name of ["spawnSync", "execFileSync", "execSync"] as const) {
    const original = module[name] as (...args: unknown[]) => unknown;
    const checked = (...args: unknown[]): unknown => {
      let result: unknown;
      try {
        result = original(...args);
      } catch (error) {
        // A program that was started has a process id, also in the error that reports its failure.
        if (!(error instanceof TypeError) && !Object(error).pid) requireRun(name, args);
        throw error;
      }
      if (name === "spawnSync" && !Object(result).pid) requireRun(name, args);
      return result;
    };
    Object.assign(module, { [name]: checked });
  }
}

function requireRun(method: string, [file, ...rest]: unknown[]): void {
  const shell = rest.map((options) => Object(options).shell).find(Boolean) ?? method === "execSync";
  const command = shell === true ? "/bin/sh" : String(shell || file);
  if (Deno.permissions.querySync({ name: "run", command }).state === "granted") return;
  throw new Deno.errors.NotCapable(
    `Requires run access to "${command}", run again with the --allow-run flag`,
  );
}
