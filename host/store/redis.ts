// The store of several machines: one Redis or Valkey server, whose clock is the only one that counts.

import { Buffer } from "node:buffer";
import { createClient, RESP_TYPES } from "@redis/client";
import type { Bucket } from "../config/settings.ts";
import { type Claim, type Entry, newerSchema, type Store, type Taken } from "./store.ts";

/** The layout of the keys, and of what `saved` holds. */
const SCHEMA_VERSION = 1;

const SCRIPTS = {
  // Every heartbeat sets the id if it is missing, so the id survives a server that loses its data.
  heartbeat: `
    redis.call("SET", "warren:schema", ARGV[2], "NX")
    redis.call("SET", "warren:id", ARGV[3], "NX")
    redis.call("SET", KEYS[1], "", "PX", ARGV[1])
    return redis.call("MGET", "warren:schema", "warren:id")`,
  claim: `
    local key = KEYS[2] and redis.call("EXISTS", KEYS[1]) == 0 and KEYS[2] or KEYS[1]
    local digest, owner, saved, done = unpack(redis.call("HMGET", key, "digest", "owner", "saved", "done"))
    local held = owner and owner ~= ARGV[2] and (ARGV[3] == "0" or redis.call("EXISTS", "warren:host:" .. owner) == 1)
    if digest and digest ~= ARGV[1] and (held or saved) then return { "conflict", saved } end
    if done then return { "done", saved } end
    if held then return { "busy" } end
    if digest and key ~= KEYS[1] then redis.call("RENAME", key, KEYS[1]) end
    redis.call("HSET", KEYS[1], "digest", ARGV[1], "owner", ARGV[2])
    redis.call("PEXPIRE", KEYS[1], ARGV[4])
    return { "claimed", saved }`,
  save: `
    local digest, owner, done = unpack(redis.call("HMGET", KEYS[1], "digest", "owner", "done"))
    if done or (digest and ARGV[3] == "0" and owner ~= ARGV[2]) then return end
    redis.call("HSET", KEYS[1], "digest", ARGV[1], "owner", ARGV[2], "saved", ARGV[5])
    if ARGV[3] == "1" then
      redis.call("HSET", KEYS[1], "done", "1")
      redis.call("HDEL", KEYS[1], "owner")
    end
    redis.call("PEXPIRE", KEYS[1], ARGV[4])`,
  release: `
    if redis.call("HGET", KEYS[1], "owner") ~= ARGV[1] then return end
    if ARGV[2] == "1" and redis.call("HEXISTS", KEYS[1], "saved") == 1 then
      redis.call("HDEL", KEYS[1], "owner")
    else
      redis.call("DEL", KEYS[1])
    end`,
  take: `
    local interval, burst, wanted = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
    local time = redis.call("TIME")
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    local before, at = unpack(redis.call("HMGET", KEYS[1], "tokens", "at"))
    local available = math.min(burst, (before or burst) + math.max(0, now - (at or now)) / interval)
    local granted = math.min(wanted, math.floor(available))
    local tokens = available - granted
    redis.call("HSET", KEYS[1], "tokens", tokens, "at", now)
    redis.call("PEXPIRE", KEYS[1], string.format("%d", math.ceil((burst - tokens) * interval) + 1))
    return { granted, math.floor(tokens), math.max(0, math.ceil((1 - tokens) * interval)) }`,
};

type Script = keyof typeof SCRIPTS;
type Client = ReturnType<typeof createClient>;

interface Connection {
  client: Client;
  /** Resolves with each script's hash once the server has them all. */
  loaded: Promise<Record<Script, string>>;
}

/** A server that takes longer than this to answer a heartbeat counts as down, in milliseconds. */
const SILENCE = 3000;

const AS_BYTES = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };

export class RedisStore implements Store {
  readonly #url: string;
  #connection?: Connection;
  #id = `redis-${crypto.randomUUID().slice(-12)}`;

  constructor(url: string) {
    this.#url = url;
  }

  async heartbeat(owner: string, lease: number): Promise<string> {
    // A heartbeat that times out closes the connection, which fails every other pending command
    // too.
    const silent = Promise.withResolvers<never>();
    const timer = setTimeout(() => silent.reject(new Error("it does not answer")), SILENCE);
    try {
      const answer = this.#run<Buffer[]>(
        "heartbeat",
        `host:${owner}`,
        lease,
        SCHEMA_VERSION,
        this.#id,
      );
      const [version, id] = (await Promise.race([answer, silent.promise])).map(String);
      if (Number(version) !== SCHEMA_VERSION) throw newerSchema(version, SCHEMA_VERSION);
      return this.#id = id;
    } catch (error) {
      await this.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async claim(
    { key, formerKey, digest, ttl }: Entry,
    owner: string,
    takeOver: boolean,
  ): Promise<Claim> {
    const [kind, saved] = await this.#run<Buffer[]>(
      "claim",
      (formerKey ? [key, formerKey] : [key]).map((key) => `entry:${key}`),
      digest,
      owner,
      Number(takeOver),
      ttl,
    );
    return { kind: String(kind), saved: saved || undefined } as Claim;
  }

  async save(
    { key, digest, ttl }: Entry,
    owner: string,
    saved: Uint8Array,
    done: boolean,
  ): Promise<void> {
    const bytes = Buffer.from(saved.buffer, saved.byteOffset, saved.length);
    await this.#run("save", `entry:${key}`, digest, owner, Number(done), ttl, bytes);
  }

  async release(key: string, owner: string, keep: boolean): Promise<void> {
    await this.#run("release", `entry:${key}`, owner, Number(keep));
  }

  async take(key: string, { limit, per, burst }: Bucket, wanted: number): Promise<Taken> {
    const [granted, left, wait] = await this.#run<number[]>(
      "take",
      `bucket:${key}`,
      per / limit,
      burst,
      wanted,
    );
    return { granted, left, wait };
  }

  close(): Promise<void> {
    if (this.#connection?.client.isOpen) this.#connection.client.destroy();
    this.#connection = undefined;
    return Promise.resolve();
  }

  async #run<Answer>(
    script: Script,
    keys: string | string[],
    ...values: (string | number | Buffer)[]
  ): Promise<Answer> {
    const { client, loaded } = this.#connection ??= connect(this.#url);
    const words = values.map((value) => typeof value === "number" ? String(value) : value);
    const names = [keys].flat().map((key) => `warren:${key}`);
    return await client.sendCommand([
      "EVALSHA",
      (await loaded)[script],
      String(names.length),
      ...names,
      ...words,
    ], AS_BYTES);
  }
}

/** The client does not reconnect by itself: the next heartbeat opens a new connection. */
function connect(url: string): Connection {
  const client: Client = createClient({
    url,
    socket: { reconnectStrategy: false, connectTimeout: SILENCE },
  });
  client.on("error", () => {});
  const load = async (
    [name, source]: string[],
  ): Promise<string[]> => [name, await client.scriptLoad(source)];
  const loaded = client.connect().then(() => Promise.all(Object.entries(SCRIPTS).map(load))).then(
    Object.fromEntries,
  );
  return { client, loaded };
}
