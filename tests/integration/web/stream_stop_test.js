// A gateway that stops while it holds values which a slow client has not taken yet.

import assert from "node:assert/strict";
import { CallError } from "../../../host/api/call_error.ts";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { replyQueueOf } from "../../../host/broker/rpc/reply_queue.ts";
import { StreamReader } from "../../../host/broker/rpc/stream_reader.ts";
import { StreamWriter } from "../../../host/broker/rpc/stream_writer.ts";
import { utf8 } from "../../../host/message/bytes.ts";
import { encodeValue, streamOf } from "../../../host/message/stream.ts";
import { encodeTable } from "../../../host/message/table.ts";
import { streamResponse } from "../../../host/web/stream_response.ts";
import { freshVhost } from "../../support/broker.js";
import { until } from "../../support/wait.js";

const headOf = (kind, text = "") => ({
  properties: { headers: encodeTable({ "warren-stream": kind }) },
  body: utf8(text),
});

async function assertBreaksOff(stream) {
  const gateway = new AbortController();
  const request = new Request("http://gateway/");
  const reading = { request, functionName: "gen", signal: gateway.signal, release() {} };
  const response = await streamResponse(stream, reading);
  gateway.abort(new CallError("unavailable", "This host is stopping"));
  await assert.rejects(response.text(), /This host is stopping/);
}

Deno.test("a stopping gateway breaks off a response whose function has finished", async () => {
  await using vhost = await freshVhost();
  await using cleanup = new AsyncDisposableStack();
  const session = await Session.open(parseAddresses(vhost.url)[0], "test");
  cleanup.defer(() => session.end());
  const replies = await replyQueueOf(session);
  const writer = new StreamWriter(replies);
  let reader;
  await writer.open(headOf("values"), (open) => reader = new StreamReader(replies, open));
  for (const text of "abc") await writer.write(encodeValue(text, Infinity));
  await writer.end();
  await until("the reader to have the stream's end", () => replies.waiting.size === 0);
  await assertBreaksOff(reader);
});

Deno.test("a stopping gateway breaks off a response whose values were collected", async () => {
  await assertBreaksOff(streamOf(headOf("collected", '["a","b","c"]')));
});
