import { parseAddresses } from "../broker/connection/address.ts";
import { redact } from "../log/mask.ts";
import { exchangeConflicts, loadAll, strayPermissions } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { warningsAbout } from "../registry/warnings.ts";
import type { Command } from "./command.ts";
import {
  DEFAULT_URL,
  FUNCTIONS_OPTION,
  hostOptionsOf,
  optionsFor,
  placeOf,
  requireFolder,
  setting,
} from "./settings.ts";
import { complain, print } from "./terminal.ts";

export const command: Command = {
  words: "",
  about: "Loads every function, and checks its config and the project's settings. It needs no\n" +
    "broker. It exits with 1 if anything is wrong.",
  options: { ...FUNCTIONS_OPTION, ...optionsFor("amqp-url") },
  async run(invocation) {
    parseAddresses(setting(invocation, "amqp-url") ?? DEFAULT_URL);
    hostOptionsOf(invocation);
    const project = readProject(requireFolder(placeOf(invocation)));
    const findings = await loadAll(project);
    const problems = [
      ...findings.flatMap(({ problem }) =>
        problem ? [withLines(problem.message, problem.stack)] : []
      ),
      ...exchangeConflicts(findings),
      ...strayPermissions(project, findings.map(({ name }) => name)),
    ];
    for (const { file, definition } of findings) {
      const warnings = definition ? warningsAbout(definition.settings) : [];
      for (const warning of warnings) complain(`${file}: ${warning}\n`);
    }
    for (const problem of problems) complain(`${redact(problem)}\n`);
    print(`${count(findings.length, "function")}, ${count(problems.length, "problem")}`);
    return problems.length > 0 ? 1 : 0;
  },
};

function withLines(message: string, stack: string = ""): string {
  const lines = stack.split("\n").filter((line) => /^\s+at /.test(line) && !message.includes(line));
  return [message, ...lines].join("\n");
}

function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}
