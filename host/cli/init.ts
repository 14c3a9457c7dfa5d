import { join, relative, resolve } from "node:path";
import { readable } from "../message/bytes.ts";
import { readIfThere, scan } from "../registry/scan.ts";
import { columns, type Command } from "./command.ts";
import { create, isTaken, report } from "./scaffold/files.ts";
import {
  commandFrom,
  denoFrom,
  importSettings,
  isInstalledIn,
  quote,
} from "./scaffold/own_copy.ts";
import { functionFiles } from "./scaffold/templates.ts";
import { print } from "./terminal.ts";

const IGNORED = [".warren/", ".env", "node_modules/"];

export const command: Command = {
  words: "[DIR]",
  about: "Starts a project in DIR, or here: a function, its test, deno.json and .gitignore.\n" +
    "It overwrites nothing, and only adds lines to a .gitignore that is there.",
  options: {},
  async run({ words: [folder = "."] }) {
    const root = resolve(folder);
    if (isTaken(root) && !Deno.statSync(root).isDirectory) {
      throw new Error(`${root} is a file. Name a folder`);
    }
    const hasTasks = await writeConfig(root);
    writeExample(join(root, "functions"));
    ignoreInGit(join(root, ".gitignore"));
    printNextSteps(root, hasTasks);
    return 0;
  },
};

/** False if the project has its own. */
async function writeConfig(root: string): Promise<boolean> {
  const json = (value: unknown): string => JSON.stringify(value, null, 2);
  const settings = await importSettings(root);
  const own = ["deno.json", "deno.jsonc"].map((name) => join(root, name)).find(isTaken);
  if (own) {
    report("Kept", own);
    if (settings.imports && !readable(readIfThere(own))?.includes('"warren/testing"')) {
      print(`Functions run as it is. For types and tests, add this to it:\n${json(settings)}`);
    }
    return false;
  }
  const warren = commandFrom(root);
  const test = `${denoFrom(root)} test -A`;
  const tasks = { warren, dev: `${warren} dev`, start: `${warren} start`, test };
  create(join(root, "deno.json"), `${json({ tasks, ...settings, exclude: [".warren"] })}\n`);
  return true;
}

/** Add the example only to an empty project, since each function makes a queue on the broker. */
function writeExample(folder: string): void {
  const files = Object.entries(functionFiles("hello"));
  if (scan(folder).size > 0 || files.some(([file]) => isTaken(join(folder, file)))) {
    return report("Kept", folder);
  }
  for (const [file, text] of files) create(join(folder, file), text);
}

function ignoreInGit(path: string): void {
  if (!isTaken(path)) return create(path, `${IGNORED.join("\n")}\n`);
  const text = Deno.readTextFileSync(path);
  const present = text.split("\n").map((line) => line.trim().replace(/\/$/, ""));
  const missing = IGNORED.filter((line) => !present.includes(line.replace(/\/$/, "")));
  if (missing.length === 0) return report("Kept", path);
  const gap = /[^\n]$/.test(text) ? "\n" : "";
  Deno.writeTextFileSync(path, `${gap}${missing.join("\n")}\n`, { append: true });
  report(`Added ${missing.join(" ")} to`, path);
}

function printNextSteps(root: string, hasTasks: boolean): void {
  const byNpm = isInstalledIn(root);
  const warren = byNpm ? "npx warren" : hasTasks ? "deno task warren" : commandFrom(root);
  const way = relative(Deno.cwd(), root);
  const hasExample = scan(join(root, "functions")).has("hello");
  const steps = [
    ...way ? [[`cd ${quote(way)}`]] : [],
    [`${warren} dev`, "# serve, with a local broker"],
    [`${warren} ${hasExample ? "call hello Ada" : "list"}`, "# in another terminal"],
    [`${byNpm ? "npx " : ""}deno test -A`, "# needs no broker"],
  ];
  print(`\nNext:\n${columns(steps, "  ")}`);
}
