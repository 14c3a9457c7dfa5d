// Sends a reply to the address that its request gave.

import type { Target } from "../../api/message.ts";
import { readable, utf8 } from "../../message/bytes.ts";
import type { Content, Received } from "../../message/message.ts";
import type { Session } from "../connection/session.ts";
import { DIRECT_REPLY, isBrokenAddress, provedHarmless } from "../rpc/direct_reply.ts";
import { targetsOf } from "../rpc/reply_address.ts";
import { exists } from "../topology/inspect.ts";
import type { Receipt } from "./confirm_channel.ts";
import { missing, problemIn, publish, type PublishProblem, sendTo } from "./send.ts";

const DIRECT_BYTES = utf8(DIRECT_REPLY);
const SLASH = 0x2f;

interface Answer {
  session: Session;
  address: Uint8Array;
  reply: Content;
  signal: AbortSignal;
  mustArrive: boolean;
}

/** Answers a request. A missing reply queue is a problem only if the reply `mustArrive`. */
export function sendReply(
  session: Session,
  { properties: request, redelivered }: Received,
  reply: Content,
  signal: AbortSignal,
  mustArrive: boolean = false,
): Promise<PublishProblem | undefined> {
  reply.properties.correlationId = request.correlationId ?? request.messageId;
  reply.properties.deliveryMode = request.deliveryMode;
  const address = typeof request.replyTo === "object" ? request.replyTo : utf8(request.replyTo!);
  const answer = { session, address, reply, signal, mustArrive };
  if (isDirect(address)) return sendDirectly(answer, redelivered);
  return session.publisher.send("", address, reply, mustArrive || address.includes(SLASH))
    .then((receipt) => receipt.status === "confirmed" ? undefined : redirect(answer, receipt));
}

function isDirect(address: Uint8Array): boolean {
  let same = 0;
  while (same < DIRECT_BYTES.length && address[same] === DIRECT_BYTES[same]) same++;
  return same === DIRECT_BYTES.length;
}

async function sendDirectly(
  answer: Answer,
  redelivered: boolean,
): Promise<PublishProblem | undefined> {
  const { session, address, reply, mustArrive } = answer;
  const name = readable(address);
  const gone = await isBrokenAddress(session, name, redelivered) ||
    (mustArrive && !await exists(session, name));
  if (gone) return mustArrive ? missing(name) : undefined;
  // Up to RabbitMQ 4.1, a mandatory direct reply is delivered and returned too.
  const receipt = await session.publisher.send("", address, reply, false);
  provedHarmless(name);
  return receipt.status === "confirmed" ? undefined : await redirect(answer, receipt);
}

/** For a reply that the broker has not confirmed as it was sent. */
async function redirect(
  { session, address, reply, signal, mustArrive }: Answer,
  receipt: Receipt,
): Promise<PublishProblem | undefined> {
  const replyTo = readable(address);
  let target: Target = replyTo;
  let problem = problemIn(receipt, target);
  for (const other of receipt.status === "returned" ? targetsOf(replyTo) : []) {
    if (problem?.kind !== "missing") break;
    problem = await sendTo(session, target = other, reply, mustArrive);
  }
  // Send the reply through a delay queue, so that one caller's full queue does not hold a slot.
  if (problem?.kind === "full") return publish(session, { ...reply, target, delay: 1000 }, signal);
  return problem?.kind === "missing" && !mustArrive ? undefined : problem;
}
