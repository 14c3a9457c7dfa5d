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
 * Call `shared` at the top level. No test may rely on what another has done to the fixture, and one
 * that spoils it, such as by stopping its host, has `await using fixture = await echoScene.take()`.
 */
export function shared(create) {
  let current;

  async function build() {
    await using cleanup = new AsyncDisposableStack();
    const parts = await create((resource) => cleanup.use(resource));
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

  Deno.test.afterAll(async () => {
    // A failure to build it has failed each test that asked for it.
    const fixture = await current?.catch(() => undefined);
    await fixture?.[Symbol.asyncDispose]();
  });
  return get;
}
