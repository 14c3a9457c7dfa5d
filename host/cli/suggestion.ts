// What `dev` offers to try. It must work as it is, in another terminal.

import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import type { Project } from "../registry/project.ts";
import type { Registry } from "../registry/registry.ts";
import { readEnvFile, readJsonFile } from "../registry/text_files.ts";
import { isInstalledIn } from "./scaffold/own_copy.ts";
import { oneLine, paint, print } from "./terminal.ts";

/** Printed and not logged, since the link holds the token. */
export function suggestDashboard(link: string): void {
  print(`\nDashboard: ${paint("bold", link)}`);
}

/** `url` is the broker's, if the user has set one. */
export function suggestCall({ deployments }: Registry, project: Project, url?: string): void {
  if (deployments.size === 0) {
    return void print("\nAdd a file to the functions folder, and it serves at once.\n");
  }
  const names = [...deployments.values()]
    .filter(({ serving }) => serving?.endpoint.state.kind === "serving").map(({ name }) => name);
  const name = names.includes("hello") ? "hello" : names[0];
  if (!name) return;
  const folder = relative(project.root, project.folder) || ".";
  const words = [
    ...commandOf(project),
    "call",
    ...folder === "functions" ? [] : ["--functions", folder],
    ...name.startsWith("-") ? ["--"] : [],
    ...name === "hello" ? [name, "world"] : [name],
  ];
  // The URL itself holds a password.
  const unshared = url && url !== readEnvFile(join(project.root, ".env")).AMQP_URL;
  const line = paint("bold", oneLine(words.map(quote).join(" ")));
  print(`\nTry, in another terminal${unshared ? " with the same AMQP_URL" : ""}:\n\n  ${line}\n`);
}

function commandOf({ root, configFile }: Project): string[] {
  if (isInstalledIn(root)) return ["npx", "warren"];
  // Under `npx deno`, there may be no other Deno on the machine.
  const npx = Deno.env.get("npm_command") === "exec" ? ["npx"] : [];
  const { tasks } = Object(configFile && readJsonFile(configFile));
  if (tasks?.warren) return [...npx, "deno", "task", "warren"];
  const main = Deno.mainModule.startsWith("file:")
    ? relative(root, fileURLToPath(Deno.mainModule))
    : Deno.mainModule;
  return [...npx, "deno", "run", "-A", main];
}

function quote(word: string): string {
  return /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
