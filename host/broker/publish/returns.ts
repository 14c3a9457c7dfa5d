// A basic.return comes before its confirm and has no delivery tag, so its publish is found by
// content.

import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import type { Text } from "../../api/message.ts";
import type { InFlightMap } from "../../async/in_flight_map.ts";
import { readable } from "../../message/bytes.ts";
import { decodeProperties, encodeProperties } from "../../message/properties.ts";
import { joinTable, splitTable } from "../../message/table.ts";

export interface Sent {
  routingKey: Text;
  properties: Uint8Array;
  body: Uint8Array;
}

/** A publish that waits for its confirm. */
export interface Unconfirmed {
  packet: Sent & { mandatory: boolean };
  returned: boolean;
}

export class Returns {
  /** Built only when a return comes, and only from what is new since the last. */
  readonly #byContent = new Map<string, Set<Unconfirmed>>();
  readonly #digests = new Map<Unconfirmed, string>();
  #indexed = 0;

  /**
   * Flags the publish that `message` returns. `pending` is keyed by tag, and those below `next` are
   * sent.
   */
  flagReturned(
    message: Sent,
    pending: Pick<InFlightMap<number, Unconfirmed>, "first" | "get" | "values">,
    next: number,
  ): void {
    const oldest = pending.first?.key ?? next;
    for (let tag = Math.max(oldest, this.#indexed); tag < next; tag++) {
      this.#index(pending.get(tag));
    }
    this.#indexed = next;

    // Publishes with the same content are interchangeable, so take the first.
    const [same] = this.#byContent.get(digest(message)) ?? [];
    if (same) {
      same.returned = true;
      return this.forget(same);
    }
    // The broker has changed the message, as an interceptor may. Flag every candidate: that may
    // send a message twice, whereas flagging the wrong one would lose a message.
    for (const one of pending.values()) {
      const { mandatory, routingKey, body } = one.packet;
      one.returned ||= mandatory && keyOf(routingKey) === keyOf(message.routingKey) &&
        Buffer.compare(body, message.body) === 0;
    }
  }

  forget(one: Unconfirmed): void {
    const key = this.#digests.size > 0 ? this.#digests.get(one) : undefined;
    if (key === undefined) return;
    this.#digests.delete(one);
    const group = this.#byContent.get(key)!;
    if (group.delete(one) && group.size === 0) this.#byContent.delete(key);
  }

  #index(one: Unconfirmed | undefined): void {
    if (!one?.packet.mandatory) return;
    const key = digest(one.packet);
    this.#digests.set(one, key);
    this.#byContent.set(key, (this.#byContent.get(key) ?? new Set<Unconfirmed>()).add(one));
  }
}

function keyOf(routingKey: Text): string {
  return readable(routingKey).toWellFormed();
}

/** RabbitMQ 4 sorts the headers of a message that it returns, and every version removes BCC. */
function digest({ routingKey, properties, body }: Sent): string {
  const { headers, ...others } = decodeProperties(properties);
  const fields = splitTable(headers).filter(({ name }) => name !== "BCC")
    .sort((a, b) => readable(a.name) < readable(b.name) ? -1 : 1);
  const canonical = encodeProperties({ ...others, headers: joinTable(fields) });
  return createHash("sha1").update(canonical).update(body).digest("base64") + keyOf(routingKey);
}
