import { basename } from "node:path";
import { redact } from "../log/mask.ts";
import { loadAll } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { toAsyncApi } from "./asyncapi_document.ts";
import type { Command } from "./command.ts";
import { FUNCTIONS_OPTION, placeOf, requireFolder } from "./settings.ts";
import { complain, print } from "./terminal.ts";

export const command: Command = {
  words: "",
  about: "Prints the functions as an AsyncAPI 3 document, in JSON. It needs no broker.",
  options: {
    ...FUNCTIONS_OPTION,
    "title": { value: "TEXT", help: "The document's title (the project's folder)" },
    "api-version": { value: "VERSION", help: "The version of your API (1.0.0)" },
  },
  async run(invocation) {
    const project = readProject(requireFolder(placeOf(invocation)));
    const findings = await loadAll(project);
    const problems = findings.flatMap(({ problem }) => problem ?? []);
    // A document that quietly lacked a function would be taken for the whole.
    for (const { message } of problems) complain(redact(message));
    if (problems.length > 0) return 1;

    const definitions = findings.map(({ definition }) => definition!);
    for (const { program, settings, schemas } of definitions) {
      for (const side of ["input", "output"] as const) {
        if (!settings.validates[side] || schemas[side]) continue;
        complain(
          `${program.file}: config.${side} gives no JSON Schema, so that payload is left open`,
        );
      }
    }
    const title = invocation.text("title") ?? basename(project.root);
    print(
      JSON.stringify(
        toAsyncApi(title, invocation.text("api-version") ?? "1.0.0", definitions),
        null,
        2,
      ),
    );
    return 0;
  },
};
