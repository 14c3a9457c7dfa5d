import { describeBinding } from "../config/describe.ts";
import type { Settings } from "../config/settings.ts";
import { loadAll } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { columns, type Command } from "./command.ts";
import { FUNCTIONS_OPTION, placeOf, requireFolder } from "./settings.ts";
import { oneLine, print } from "./terminal.ts";

export const command: Command = {
  words: "",
  about: "Lists the functions and their bindings. It needs no broker.",
  options: {
    ...FUNCTIONS_OPTION,
    json: { help: "Print JSON, with each function's full settings" },
  },
  async run(invocation) {
    const findings = await loadAll(readProject(requireFolder(placeOf(invocation))));
    if (invocation.has("json")) {
      const all = findings.map(({ name, file, definition, problem }) => (
        {
          name,
          file,
          ...definition?.settings,
          shared: definition?.program.shared.map(({ file }) => file),
          error: problem?.message,
        }
      ));
      print(JSON.stringify(all, null, 2));
    } else {
      const rows = findings.map(({ name, definition, problem }) =>
        [name, definition ? describe(definition.settings) : `ERROR ${problem.message}`].map(
          oneLine,
        )
      );
      print(rows.length > 0 ? columns(rows) : "There are no functions yet.");
    }
    return 0;
  },
};

function describe(settings: Settings): string {
  return describeBinding(settings) + (settings.group ? `, in the group ${settings.group}` : "");
}
