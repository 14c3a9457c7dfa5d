import { freePort, localBroker, systemInstallation } from "../host/cli/local_broker/mod.ts";

/** A private RabbitMQ, which leaves nothing behind. */
export async function startBroker(): Promise<{ url: string } & AsyncDisposable> {
  await using cleanup = new AsyncDisposableStack();
  const folder = await Deno.makeTempDir({ prefix: "warren-bench-" });
  cleanup.defer(() => Deno.remove(folder, { recursive: true }));
  const broker = await localBroker({
    folder,
    port: await freePort(),
    distributionPort: await freePort(),
    say: () => {},
    installation: await systemInstallation(console.error),
  });
  cleanup.defer(() => broker.stop());
  const owned = cleanup.move();
  return { url: broker.url, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
