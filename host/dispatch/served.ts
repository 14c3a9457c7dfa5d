// A `ctx.call` through an exchange may run inside the caller's host, but other queues may be bound
// to the same key. So the request is published as well, with a tag that tells the function that has
// already run it to ack it and do nothing.

import type { Original } from "../broker/publish/copy.ts";
import type { Topology } from "../broker/topology/topology.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content, Publication } from "../message/message.ts";
import { withAddedHeaders } from "../message/outgoing.ts";
import { scalarIn } from "../message/table.ts";

export function tagAsRunLocally(request: Publication, topology: Topology): Publication {
  return withAddedHeaders(request, { [HEADER.served]: tagOf(request, topology) });
}

export function alreadyRanLocally({ message, fields }: Original, topology: Topology): boolean {
  const tag = fields.length > 0 && scalarIn(fields, HEADER.served);
  return !!tag && tag === tagOf(message, topology);
}

/**
 * The tag includes the request's ids, so it does not match on another message that copies the
 * request's headers.
 */
function tagOf({ properties }: Content, { queue }: Topology): string {
  return [properties.correlationId, properties.messageId, queue.name].map(readable).join(" ");
}
