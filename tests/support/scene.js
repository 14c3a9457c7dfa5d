import { freshVhost } from "./broker.js";
import { startHost } from "./host.js";
import { peer } from "./peer.js";
import { project } from "./project.js";

/**
 * What most tests need: a project with `files`, a vhost, a peer on it and a running host. With
 * `start: false`, the test starts hosts itself. Other options go to the first host.
 */
export async function scene(files, { start = true, ...options } = {}) {
  await using cleanup = new AsyncDisposableStack();
  const vhost = cleanup.use(await freshVhost());
  const fixture = {
    vhost,
    project: cleanup.use(await project(files)),
    peer: cleanup.use(await peer(vhost.url)),
  };
  const host = start
    ? cleanup.use(await startHost(fixture.project, vhost.url, options))
    : undefined;
  const owned = cleanup.move();
  return {
    ...fixture,
    host,
    /** Another host on the same project. It ends with the scene. */
    startHost: async ({ url = vhost.url, ...more } = {}) =>
      owned.use(await startHost(fixture.project, url, more)),
    /** Runs a `warren` command against the vhost. */
    warren: (...args) => fixture.project.run(args, { env: { AMQP_URL: vhost.url } }),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
