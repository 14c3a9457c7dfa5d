// Each test file has its own instance of this module.
const fixtures = new AsyncDisposableStack();
Deno.test.afterAll(() => fixtures.disposeAsync());

/**
 * A fixture that several tests of one file share. `create` runs when the first of them asks for it,
 * so each test can run alone. What `create` passes to `use` is disposed of when the file is done.
 *
 *     const echoScene = shared(async (use) => use(await scene(FILES)));
 *
 *     Deno.test("a request is answered", async () => {
 *       const { peer } = await echoScene();
 *     });
 *
 * No test may rely on what another has done to the fixture. One that spoils it, such as by stopping
 * its host, has `await using fixture = await echoScene.take()`.
 *
 * `finalCheck` gets the fixture before its disposal. It asserts what must hold whichever tests have
 * run, such as that no request was answered twice.
 */
export function shared(create, finalCheck) {
  let current;

  async function build() {
    await using cleanup = new AsyncDisposableStack();
    const parts = await create((resource) => cleanup.use(resource));
    if (finalCheck) cleanup.adopt(parts, finalCheck);
    const owned = cleanup.move();
    return { ...parts, [Symbol.asyncDispose]: () => owned.disposeAsync() };
  }

  const get = () => current ??= build();

  /** Gives the fixture to the caller to dispose of. The next test that asks gets a new one. */
  get.take = () => {
    const taken = get();
    current = undefined;
    return taken;
  };

  /** A fixture that no other test has touched, for the caller to dispose of. */
  get.fresh = build;

  fixtures.defer(async () => {
    // A failure to build it has failed each test that asked for it.
    const fixture = await current?.catch(() => undefined);
    await fixture?.[Symbol.asyncDispose]();
  });
  return get;
}
