import { findPackageManager, type ManagerName } from "./package_managers.ts";

/** Something that the system's package manager can provide. */
export interface Program {
  name: string;
  isInstalled(): boolean;
  /** Package names, separated by spaces. */
  packages: Partial<Record<ManagerName, string>>;
  /** The systemd units that Debian would start along with it. */
  services?: string[];
}

/** Goes ahead as root, asks on a terminal, and otherwise throws with the one command to run. */
export async function ensureInstalled(
  program: Program,
  say: (line: string) => void,
): Promise<void> {
  const manager = findPackageManager();
  // Callers in any thread or process take turns, so that none asks twice or sees half an install.
  // Locking the package manager's own file leaves nothing to create, share or clean up.
  using turn = manager && await Deno.open(manager.path);
  await turn?.lock(true);
  if (program.isInstalled()) return;

  const missing = `${program.name} is not installed.`;
  const packages = manager && program.packages[manager.name];
  if (!manager || !packages) {
    throw new Error(`${missing} Install it with your system's package manager, then try again.`);
  }
  const script = manager.script(packages, program.services ?? []);
  const isRoot = Deno.uid() === 0;
  const needsSudo = manager.needsRoot && !isRoot;
  const command = needsSudo ? `sudo sh -c '${script}'` : script;
  // Without a terminal, confirm() answers no.
  if (!isRoot && !confirm(`${missing} Run this now?\n  ${command}\n`)) {
    throw new Error(`${missing} Run this, then try again:\n  ${command}`);
  }

  say(`Installing ${program.name}: ${command}`);
  const { stderr } = await new Deno.Command("/bin/sh", {
    args: ["-c", command],
    env: { DEBIAN_FRONTEND: "noninteractive" },
    stdin: isRoot ? "null" : "inherit",
    stdout: isRoot ? "null" : "inherit",
  }).output();
  if (!program.isInstalled()) {
    const cause = new TextDecoder().decode(stderr).trim();
    throw new Error(`Could not install ${program.name} with:\n  ${command}\n${cause}`);
  }
}
