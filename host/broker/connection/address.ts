// Reads AMQP_URL. amqplib's own parser garbles passwords that are not ASCII, and no error here may
// quote the URL, since a malformed one can have its password anywhere.

import { readFileSync } from "node:fs";
import { messageOf } from "../../api/errors.ts";

export interface Address {
  protocol: "amqp" | "amqps";
  hostname: string;
  port: number;
  vhost: string;
  username: string;
  password: string;
  /** Seconds. A silent broker is noticed after two or three of these. */
  heartbeat: number;
  /** Log in with the client certificate instead of a password. */
  external: boolean;
  tls: { ca?: string; cert?: string; key?: string; servername?: string };
}

const PARAMETERS = [
  "heartbeat",
  "cacertfile",
  "certfile",
  "keyfile",
  "server_name_indication",
  "auth_mechanism",
];
const FORM = "amqp://user:password@host:5672/vhost";
const ESCAPE = "write / ? # % in a password as %2F %3F %23 %25";

/** One URL, or several with commas between them. */
export function parseAddresses(urls: string): Address[] {
  return urls.trim().replace(/,$/, "").split(/\s*,\s*(?=amqps?:\/\/)/i).map(parseAddress);
}

/** Names a broker without its credentials. */
export function describeAddress({ protocol, hostname, port, vhost }: Address): string {
  const host = hostname.includes(":") ? `[${hostname}]` : hostname;
  return `${protocol}://${host}:${port}${vhost === "/" ? "" : `/${encodeURIComponent(vhost)}`}`;
}

function parseAddress(text: string): Address {
  const protocol = /^(amqps?):\/\//i.exec(text)?.[1].toLowerCase() as Address["protocol"];
  if (!protocol) throw invalid(`it must start with amqp:// or amqps://, as in ${FORM}`);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // An unescaped / ? or # in a password moves the rest of it, and the @, out of the login.
  if (!url || url.hash || `${url.pathname}${url.search}`.includes("@")) {
    throw invalid(`it must look like ${FORM}; ${ESCAPE}`);
  }
  if (url.hostname.includes(",")) throw invalid("each URL of a list must start with amqp://");

  const query = url.searchParams;
  if ([...query.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw invalid(`it has an unknown parameter; the known ones are ${PARAMETERS.join(", ")}`);
  }
  const heartbeat = Number(query.get("heartbeat") ?? 10);
  if (heartbeat !== (heartbeat & 0xffff)) throw invalid("heartbeat must be a number of seconds");
  const mechanism = query.get("auth_mechanism")?.toLowerCase() ?? "plain";
  if (mechanism !== "plain" && mechanism !== "external") {
    throw invalid("auth_mechanism must be plain or external");
  }
  const tls = {
    ca: readPem(query, "cacertfile"),
    cert: readPem(query, "certfile"),
    key: readPem(query, "keyfile"),
    servername: query.get("server_name_indication") ?? undefined,
  };
  if (protocol === "amqp" && Object.values(tls).some(Boolean)) {
    throw invalid("it has TLS parameters, so it must start with amqps://");
  }
  if (!tls.cert !== !tls.key) throw invalid("certfile and keyfile go together");

  const anonymous = !url.username && !url.password;
  return {
    protocol,
    heartbeat,
    tls,
    hostname: url.hostname.replace(/^\[|\]$/g, "") || "localhost",
    port: Number(url.port) || (protocol === "amqp" ? 5672 : 5671),
    vhost: unescape(url.pathname.slice(1)) || "/",
    username: anonymous ? "guest" : unescape(url.username),
    password: anonymous ? "guest" : unescape(url.password),
    external: mechanism === "external",
  };
}

function readPem(query: URLSearchParams, parameter: string): string | undefined {
  const path = query.get(parameter);
  try {
    return path === null ? undefined : readFileSync(path, "utf8");
  } catch (error) {
    throw invalid(`its ${parameter} cannot be read: ${messageOf(error)}`);
  }
}

function unescape(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw invalid(`it has a % that starts no escape; ${ESCAPE}`);
  }
}

function invalid(cause: string): Error {
  return new TypeError(`AMQP_URL is not valid: ${cause}`);
}
