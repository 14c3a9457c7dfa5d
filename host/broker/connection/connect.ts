import { Buffer } from "node:buffer";
import type { Channel, ChannelModel } from "amqplib";
import { messageOf } from "../../api/errors.ts";
import { FRAME_HEAD, FRAME_OVERHEAD } from "../amqp/framing.ts";
import { destroy, SocketReader, withoutStacks } from "../amqp/wire.ts";
import { type Address, describeAddress } from "./address.ts";
import { startWatchdog } from "./watchdog.ts";

const CONNECT_TIMEOUT = 5000;

/** The class and method of connection.close. */
const CONNECTION_CLOSE = 0x000a_0032;

export class ConnectError extends Error {
  override name = "ConnectError";

  /** `rejected`: the broker is there, and trying again with the same settings will not help. */
  constructor(message: string, readonly rejected: boolean) {
    super(message);
  }
}

/** `name` is what the broker's own tools show for the connection. */
export async function connect(address: Address, name: string): Promise<ChannelModel> {
  // warren/testing runs the code around this with no broker, and should not pay for the package.
  const { default: amqplib } = await import("amqplib");
  const { tls, external, vhost, ...login } = address;
  const reader = new SocketReader();
  try {
    const model = await amqplib.connect(
      // amqplib unescapes the vhost. A frameMax of 0 takes the broker's, so whatever it let in fits.
      { ...login, vhost: encodeURIComponent(vhost), frameMax: 0 },
      {
        ...tls,
        ...reader.socketOptions,
        noDelay: true,
        timeout: CONNECT_TIMEOUT,
        clientProperties: { connection_name: name },
        credentials: external ? amqplib.credentials.external() : undefined,
      },
    );
    // Every error is followed by a close with the same cause, but not every close has an error.
    model.on("error", () => {});
    model.once("close", () => setTimeout(() => destroy(model), 0));
    reader.takeOver(model);
    startWatchdog(model, address.heartbeat);
    return model;
  } catch (error) {
    throw explain(address, error, refusalIn(Buffer.concat(reader.handshake)));
  }
}

/** A channel whose errors are seen by whoever uses it, instead of ending the process. */
export async function openChannel(model: ChannelModel, confirms = false): Promise<Channel> {
  const channel = await (confirms ? model.createConfirmChannel() : model.createChannel());
  return channel.on("error", () => {});
}

/** Resolves once the channel is closed, whoever closed it. */
export async function closeChannel(channel: Channel): Promise<void> {
  await withoutStacks(() => channel.close()).catch(() => {});
}

/** The AMQP reply code of a refusal, such as 404. */
export function replyCode(error: unknown): number | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === "number" ? code : undefined;
}

/** The broker's own words in an amqplib error. */
export function replyText(error: unknown): string {
  const message = messageOf(error);
  return /with message "(.*)"$/s.exec(message)?.[1] ?? message;
}

/** The text of the connection.close among `frames`, if there is one. */
function refusalIn(frames: Buffer): string | undefined {
  // A close has its method, a code of two bytes, and then its text after one byte of length.
  const length = FRAME_HEAD + 6;
  for (
    let at = 0;
    at + length < frames.length;
    at += FRAME_OVERHEAD + frames.readUInt32BE(at + 3)
  ) {
    if (frames.readUInt32BE(at + FRAME_HEAD) !== CONNECTION_CLOSE) continue;
    return frames.toString("utf8", at + length + 1, at + length + 1 + frames[at + length]);
  }
}

function explain(address: Address, error: unknown, refusal: string = ""): ConnectError {
  const fail = (cause: string, rejected: boolean): ConnectError =>
    new ConnectError(`Cannot connect to ${describeAddress(address)}: ${cause}`, rejected);
  const code = String((error as { code?: unknown }).code ?? "");
  const text = messageOf(error) || code;
  const user = address.external ? "the certificate's user" : `user "${address.username}"`;
  // A limit and a vhost that is down have the same reply code as a vhost that is missing.
  if (/limit \(\d+\)| is reached| is down$|^(INTERNAL_ERROR|CONNECTION_FORCED)/.test(refusal)) {
    return fail(refusal, false);
  }
  if (/ACCESS.REFUSED/.test(text)) {
    return fail(`the broker refused the login of ${user}; check the name and password`, true);
  }
  if (text.includes("Expected ConnectionOpenOk")) {
    return fail(`the vhost "${address.vhost}" does not exist, or ${user} may not use it`, true);
  }
  if (text.includes("SASL mechanism")) return fail(text, true);
  if (/cert|ssl|tls|alert|corrupt message/i.test(`${code} ${text}`) && code !== "ECONNRESET") {
    return fail(`TLS failed: ${text.split("\n")[0]}`, address.protocol === "amqps");
  }
  if (/frame/i.test(text)) return fail("this port does not answer in AMQP 0-9-1", true);
  return fail(text, false);
}
