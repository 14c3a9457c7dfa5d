// A line on stdin means that the owner is done. A closed stdin means that it died, and its brokers
// get a moment to follow, or they would write into the folder again.
const JANITOR = `read -r done || sleep 1; rm -rf "$1"`;

/** A temporary folder that is removed on disposal, or when its owner ends in any other way. */
export async function tempFolder() {
  // On macOS the temporary folder is behind a symlink, and a host reports real paths.
  const path = await Deno.realPath(await Deno.makeTempDir({ prefix: "warren-test-" }));
  const janitor = new Deno.Command("/bin/sh", {
    args: ["-c", JANITOR, "warren-janitor", path],
    detached: true,
    stdin: "piped",
    stdout: "null",
    stderr: "null",
  }).spawn();
  return {
    path,
    async [Symbol.asyncDispose]() {
      await ReadableStream.from([new TextEncoder().encode("\n")]).pipeTo(janitor.stdin);
      await janitor.status;
    },
  };
}
