// What a worker may ask of its host in order to write a stream, or to read one.

import { isReplyQueue } from "../../broker/rpc/reply_queue.ts";
import type { NestedCall } from "../../ipc/methods.ts";
import { readable } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import type { Job } from "../../workers/worker.ts";
import type { MessageContext } from "../context.ts";
import { nestedCall } from "../nested_call.ts";
import { NestedStreams } from "./nested_streams.ts";
import { ReplyStream } from "./reply_stream.ts";

export const STREAM_SERVICES = {
  async open_stream(context: MessageContext, job: Job, head: Content): Promise<null> {
    const { inbound, message } = context;
    if (context.stream || job.method !== "invoke") throw new Error("This call cannot stream");
    if (!isReplyQueue(readable(message.properties.replyTo))) {
      throw new Error("Only Warren's own clients can read a stream. Leave out warren-stream");
    }
    context.openStreams.count++;
    context.stream = new ReplyStream(inbound, message, head);
    context.streamBegun?.resolve();
    await context.stream.opened();
    return null;
  },
  async write_stream(context: MessageContext, _: Job, value: Content): Promise<null> {
    await context.stream!.write(value);
    return null;
  },
  watch_stream: async (context: MessageContext): Promise<null> => await context.stream!.watch(),

  stream(context: MessageContext, job: Job, call: NestedCall): Promise<number> {
    const opening = nestedCall(context.current(), job, call, "stream");
    return (context.nestedStreams ??= new NestedStreams()).add(opening);
  },
  read_stream: async (context: MessageContext, _: Job, id: number): Promise<Content | undefined> =>
    await context.nestedStreams!.read(id),
  close_stream(context: MessageContext, _: Job, id: number): Promise<null> {
    context.nestedStreams?.close(id);
    return Promise.resolve(null);
  },
};
