import { existsSync } from "node:fs";
import { which } from "./search_path.ts";

export type ManagerName = "apt-get" | "dnf" | "pacman" | "brew";

export interface PackageManager {
  name: ManagerName;
  needsRoot: boolean;
  /** The shell command that installs `packages` and leaves their `services` off. */
  script(packages: string, services: string[]): string;
}

const MANAGERS: PackageManager[] = [
  { name: "apt-get", needsRoot: true, script: aptScript },
  { name: "dnf", needsRoot: true, script: (packages) => `dnf install -y ${packages}` },
  {
    name: "pacman",
    needsRoot: true,
    script: (packages) => `pacman -S --needed --noconfirm ${packages}`,
  },
  { name: "brew", needsRoot: false, script: (packages) => `brew install ${packages}` },
];

export function findPackageManager(): (PackageManager & { path: string }) | undefined {
  for (const manager of MANAGERS) {
    const path = which(manager.name);
    if (path) return { ...manager, path };
  }
}

// Debian starts a package's services at once and at every boot, RabbitMQ's on all interfaces.
// SYSTEMD_OFFLINE makes systemctl ignore the start. A service that was there before is the user's.
function aptScript(packages: string, services: string[]): string {
  const install = `apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends`;
  const added = services.filter((unit) => !existsSync(`/lib/systemd/system/${unit}`));
  if (added.length === 0 || !existsSync("/run/systemd/system")) {
    return `apt-get update; ${install} ${packages}`;
  }
  return `apt-get update; SYSTEMD_OFFLINE=1 ${install} ${packages}` +
    ` && systemctl disable ${added.join(" ")}`;
}
