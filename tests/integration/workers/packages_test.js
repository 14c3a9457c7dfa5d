// Packages that services commonly use, each at its real work, with no grant but the documented one.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { COMMON_PACKAGES, npmPackages } from "../../support/npm_packages.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const resize = (from) =>
  `import sharp from "${from}";
  export default async (width) => {
    const create = { width: 64, height: 32, channels: 3, background: "red" };
    const png = await sharp({ create }).resize(width).png().toBuffer();
    const { format, height } = await sharp(png).metadata();
    return { format, height };
  };`;

const SHARP = `npm:sharp@${COMMON_PACKAGES.sharp}`;
const RESIZED = { format: "png", height: 8 };

/** Stands in for S3: it keeps what is put, and gives it back. */
function bucket() {
  const objects = new Map();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname } = new URL(request.url);
    if (request.method === "GET") return new Response(objects.get(pathname).text);
    const signature = request.headers.get("authorization");
    objects.set(pathname, { text: await request.text(), signature });
    return new Response(null, { headers: { connection: "close" } });
  });
  const endpoint = `http://127.0.0.1:${server.addr.port}`;
  return { objects, endpoint, [Symbol.asyncDispose]: () => server.shutdown() };
}

const installedScene = shared(async (use) => {
  const s3 = use(bucket());
  const permissions = { "*": { net: [new URL(s3.endpoint).host] }, resize: { ffi: ["npm:sharp"] } };
  const fixture = use(
    await scene({
      "package.json": { type: "module", dependencies: COMMON_PACKAGES },
      "deno.json": { warren: { permissions } },
      "functions/.env": "AWS_EC2_METADATA_DISABLED=true",
      "functions/_templates/mail/welcome.txt": "",
      "functions/resize.js": resize("sharp"),
      "functions/logs.js": `import pino from "pino";
        const log = pino();
        export default (order) => log.warn({ order }, "Out of stock");`,
      "functions/finds.js": `import glob from "fast-glob";
        export default () => glob("**/*.txt", { cwd: import.meta.dirname + "/_templates" });`,
      "functions/stores.js": `
        import { GetObjectCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
        const s3 = new S3Client({
          region: "eu-west-1",
          endpoint: "${s3.endpoint}",
          forcePathStyle: true,
          credentials: { accessKeyId: "local", secretAccessKey: "stand-in" },
        });
        export default async ({ text }) => {
          const place = { Bucket: "invoices", Key: "1.txt" };
          await s3.send(new PutObjectCommand({ ...place, Body: text }));
          return (await s3.send(new GetObjectCommand(place))).Body.transformToString();
        };`,
    }, { start: false }),
  );
  Deno.symlinkSync(await npmPackages(), fixture.project.path("node_modules"));
  return { ...fixture, s3, host: await fixture.startHost() };
});

concurrentTests({
  "pino logs by default": async () => {
    const { peer, host } = await installedScene();
    assert.equal((await peer.call("logs", 7)).error, undefined, host.output());
    await host.logged({ function: "logs", message: /Out of stock/ });
  },
  "fast-glob finds files by default": async () => {
    const { peer, host } = await installedScene();
    assert.deepEqual((await peer.call("finds")).json, ["mail/welcome.txt"], host.output());
  },
  "the S3 client puts and gets with no grant but the network": async () => {
    const { peer, host, s3 } = await installedScene();
    assert.equal((await peer.call("stores", { text: "paid" })).json, "paid", host.output());
    assert.match(s3.objects.get("/invoices/1.txt").signature, /Credential=local\//);
  },
  "npm:sharp grants sharp in node_modules": async () => {
    const { peer, host } = await installedScene();
    assert.deepEqual((await peer.call("resize", 16)).json, RESIZED, host.output());
  },
  "npm:sharp grants sharp in Deno's cache, also to a group in which one member imports it":
    async () => {
      await using fixture = await scene({
        "deno.json": { warren: { permissions: { "images.*": { ffi: ["npm:sharp"] } } } },
        "functions/images/_warren.js": `export const config = { group: "images" };`,
        "functions/images/a.js": "export default () => 1;",
        "functions/images/resize.js": resize(SHARP),
        "functions/images/z.js": "export default () => 1;",
      });
      const { peer, host } = fixture;
      assert.deepEqual((await peer.call("images.resize", 16)).json, RESIZED, host.output());
      assert.equal((await peer.call("images.a")).json, 1);
    },
  "npm:sharp grants sharp in a node_modules of links, and another package's name does not":
    async () => {
      const permissions = { resize: { ffi: ["npm:sharp"] }, other: { ffi: ["npm:semver"] } };
      await using files = await project({
        "deno.json": { nodeModulesDir: "auto", warren: { permissions } },
        "functions/resize.js": resize(SHARP),
        "functions/other.js": resize(SHARP),
      });
      const { stdout, stderr } = await files.run(["check"]);
      assert.equal(stdout.trim(), "2 functions, 1 problem", stderr);
      assert.match(stderr, /"other": \{ "ffi": \["npm:semver","npm:sharp"\] \}/);
    },
  "npm:sharp grants a sharp that only another package has": async () => {
    await using files = await project({
      "package.json": { dependencies: { thumbs: "1" } },
      "deno.json": { warren: { permissions: { resize: { ffi: ["npm:sharp"] } } } },
      "node_modules/thumbs/package.json": {
        name: "thumbs",
        version: "1.0.0",
        dependencies: { sharp: "*" },
      },
      "node_modules/thumbs/index.js": `module.exports = require("sharp");`,
      "functions/resize.js": resize("thumbs"),
    });
    for (const name of ["sharp", "@img", "detect-libc", "semver"]) {
      const to = files.path(`node_modules/thumbs/node_modules/${name}`);
      cpSync(`${await npmPackages()}/${name}`, to, { recursive: true });
    }
    const { stdout, stderr } = await files.run(["check"]);
    assert.equal(stdout.trim(), "1 function, 0 problems", stderr);
  },
});
