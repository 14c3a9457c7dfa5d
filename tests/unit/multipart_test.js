import assert from "node:assert/strict";
import * as fc from "fast-check";
import { decodeForm } from "../../host/message/body/form.ts";

const decode = (text) =>
  decodeForm(new TextEncoder().encode(text), "multipart/form-data; boundary=b");
const part = (parameters, body = "1") =>
  `--b\r\nContent-Disposition: form-data; ${parameters}\r\n\r\n${body}\r\n`;

Deno.test("multipart: the names and bytes that fetch sends arrive as they were", async () => {
  const name = fc.string({ unit: fc.constantFrom(..."a;= \\:é-", "; name="), minLength: 1 });
  const property = fc.asyncProperty(name, name, fc.uint8Array(), async (field, file, bytes) => {
    const sent = new FormData();
    sent.append(field, `${file}\r\n\r\n--`);
    sent.append("upload", new File([bytes], file, { type: "image/png" }));
    const request = new Response(sent);
    const type = request.headers.get("content-type");
    const { upload, ...others } = await decodeForm(await request.bytes(), type);
    assert.deepEqual(others, { [field]: `${file}\r\n\r\n--` });
    assert.deepEqual([upload.name, upload.type, await upload.bytes()], [file, "image/png", bytes]);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

Deno.test("multipart: other clients' spellings are read", async () => {
  const body = `preamble\r\n${part("name=bare", "x--b\r\n--bx")}${part('NAME="a\\"b"', "")}` +
    `${part('name="none"; filename=""', "")}--b--\r\nepilogue`;
  assert.deepEqual(await decode(body), { bare: "x--b\r\n--bx", 'a"b': "" });
});

Deno.test("multipart: a part that cannot be read is refused, and not skipped", async () => {
  const bodies = [
    `${part("nameless=1")}--b--`,
    `${part('name="a"').trimEnd()}--b--`,
    `${part(`name="${"a".repeat(9000)}"`)}--b--`,
    "--b\r\n--b--",
  ];
  for (const body of bodies) {
    await assert.rejects(Promise.try(decode, body), { code: "bad_input" }, body.slice(0, 80));
  }
});
