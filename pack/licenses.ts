import { join } from "node:path";

/** The notices of each package that one of `paths` lies in. Its licence asks for them in a copy. */
export function licensesOf(paths: string[]): string {
  const folders = paths.flatMap((path) =>
    path.match(/^.*\/node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []
  );
  const notices = [...new Set(folders)].map((folder) => {
    const read = (file: string): string => Deno.readTextFileSync(join(folder, file));
    const { name, version, license } = JSON.parse(read("package.json"));
    const texts = [...Deno.readDirSync(folder)]
      .filter((entry) => entry.isFile && /^(licen[sc]e|notice)/i.test(entry.name))
      .map((entry) => read(entry.name).trim());
    return [`== ${name} ${version} (${license})`, ...texts].join("\n\n");
  });
  return `${["This folder holds code from these packages.", ...notices.sort()].join("\n\n")}\n`;
}
