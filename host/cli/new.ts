import { join, relative } from "node:path";
import { messageOf } from "../api/errors.ts";
import { toSettings } from "../config/to_settings.ts";
import { scan } from "../registry/scan.ts";
import { type Command, UsageError } from "./command.ts";
import { create, isTaken } from "./scaffold/files.ts";
import { functionFiles } from "./scaffold/templates.ts";
import { FUNCTIONS_OPTION, placeOf } from "./settings.ts";

/** Each name that breaks a rule, with the rule. */
const MISTAKES: [RegExp, string][] = [
  [/[^\p{L}\p{M}\p{N}_.-]/u, 'use letters, digits, "_" and "-", with "." or "/" between folders'],
  [/(^|\.)(?![\p{L}\p{N}])/u, "each part must start with a letter or a digit"],
  [/(^|\.)node_modules\./, "node_modules is never served"],
  [/(_test|(^|\.)test)$/i, "that would be the name of a test"],
  [/\.m?[jt]s$/i, "leave out the extension"],
];

export const command: Command = {
  words: "NAME",
  about: "Writes a function and its test. orders.close, or orders/close, is\n" +
    "functions/orders/close.ts. It overwrites nothing.",
  options: FUNCTIONS_OPTION,
  run(invocation) {
    const name = nameFrom(invocation.words[0]);
    const { root, folder } = placeOf(invocation);
    const files = Object.entries(functionFiles(name));
    const paths = files.map(([file]) => join(folder, file));
    // TypeScript, and some file systems, cannot tell names apart by their case.
    const namesake = [...scan(folder)].find(([other]) =>
      other.toLowerCase() === name.toLowerCase()
    );
    const taken = namesake?.[1][0] ?? paths.find(isTaken);
    if (taken) throw new Error(`${relative(root, taken)} exists already. Choose another name`);
    for (const [file, text] of files) create(join(folder, file), text);
    return Promise.resolve(0);
  },
};

function nameFrom(word: string): string {
  const name = word.normalize().replaceAll("/", ".");
  const refusal = (rule: string): Error =>
    new UsageError(`${JSON.stringify(word)} cannot name a function: ${rule}`);
  const [, broken] = MISTAKES.find(([pattern]) => pattern.test(name)) ?? [];
  if (broken) throw refusal(broken);
  try {
    // The name is also its queue's.
    toSettings(name, undefined);
  } catch (error) {
    throw refusal(messageOf(error));
  }
  return name;
}
