import { isFree } from "../../host/cli/local_broker/ports.ts";

/** Below the ports that Warren and the system pick. */
const [FIRST, COUNT] = [2100, 2000];

/** Handed out in turn to all test files, since a broker leaves its port unbound while it starts. */
export function freePort() {
  const path = `/tmp/warren-test-ports-${Deno.uid()}`;
  using turn = Deno.openSync(path, { create: true, write: true });
  turn.lockSync(true);
  let index = Number(Deno.readTextFileSync(path)) || 0;
  while (!isFree(FIRST + (index = (index + 1) % COUNT)));
  Deno.writeTextFileSync(path, `${index}`);
  return FIRST + index;
}
