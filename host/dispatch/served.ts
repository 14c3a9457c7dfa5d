// A `ctx.call` through an exchange may be served inside its host, and other queues may be bound to
// the same key. So the request is published all the same, marked for the one queue that has had it.

import type { Original } from "../broker/publish/copy.ts";
import { withAddedHeaders } from "../broker/rpc/caller.ts";
import type { Topology } from "../broker/topology/topology.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content, Publication } from "../message/message.ts";
import { scalarIn } from "../message/table.ts";

export function tagAsRunLocally(request: Publication, topology: Topology): Publication {
  return withAddedHeaders(request, { [HEADER.served]: tagOf(request, topology) });
}

export function alreadyRanLocally({ message, fields }: Original, topology: Topology): boolean {
  const tag = fields.length > 0 && scalarIn(fields, HEADER.served);
  return !!tag && tag === tagOf(message, topology);
}

/**
 * The mark holds the request's own ids, so that it means nothing on a message that copies its
 * headers.
 */
function tagOf({ properties }: Content, { queue }: Topology): string {
  return [properties.correlationId, properties.messageId, queue.name].map(readable).join(" ");
}
