import { join } from "node:path";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";
import { tempFolder } from "./broker_folder.js";
import { need, run } from "./programs.js";

/** A private CA with a server and a client certificate, as paths of PEM files. */
export async function certificates({ serverNames = `DNS:localhost,IP:${LOOPBACK}` } = {}) {
  await need("openssl");
  await using cleanup = new AsyncDisposableStack();
  const folder = cleanup.use(await tempFolder()).path;

  const authority = await issue(folder, "ca", [], [
    "basicConstraints=critical,CA:TRUE",
    "keyUsage=critical,keyCertSign",
  ]);
  const signed = (name, ...extensions) =>
    issue(folder, name, ["-CA", authority.cert, "-CAkey", authority.key], [
      "basicConstraints=critical,CA:FALSE",
      "keyUsage=critical,digitalSignature",
      ...extensions,
    ]);
  const server = await signed(
    "server",
    "extendedKeyUsage=serverAuth",
    `subjectAltName=${serverNames}`,
  );
  // Its name is the broker's user.
  const client = await signed("guest", "extendedKeyUsage=clientAuth");

  const owned = cleanup.move();
  return {
    ca: authority.cert,
    server,
    client,
    /** The rabbitmq.conf lines for a TLS listener on `port`. */
    brokerConfig: (port, { requireClient = true } = {}) => [
      `listeners.ssl.1 = ${LOOPBACK}:${port}`,
      `ssl_options.cacertfile = ${authority.cert}`,
      `ssl_options.certfile = ${server.cert}`,
      `ssl_options.keyfile = ${server.key}`,
      "ssl_options.verify = verify_peer",
      `ssl_options.fail_if_no_peer_cert = ${requireClient}`,
    ],
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function issue(folder, name, signer, extensions) {
  const files = { cert: join(folder, `${name}.pem`), key: join(folder, `${name}.key`) };
  await run("openssl", [
    // The system's configuration would add extensions of its own.
    ..."req -config /dev/null -x509 -days 2 -nodes".split(" "),
    ..."-newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split(" "),
    ...["-subj", `/CN=${name}`, "-out", files.cert, "-keyout", files.key],
    ...signer,
    ...extensions.flatMap((extension) => ["-addext", extension]),
  ]);
  return files;
}
