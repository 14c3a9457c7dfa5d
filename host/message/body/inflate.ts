import type { Compression } from "./labels.ts";
import { tooLarge } from "./limits.ts";
import { UnreadableBody } from "./unreadable.ts";

/** What zlib returns under `info: true`, which its type declarations leave out. */
interface Inflated {
  buffer: Uint8Array;
  engine: { bytesWritten: number };
}

const METHODS = {
  gzip: "gunzipSync",
  deflate: "inflateSync",
  brotli: "brotliDecompressSync",
  zstd: "zstdDecompressSync",
} as const;

const AS_BYTES = 'To take it as it is, send it without that contentEncoding and set body: "bytes".';

/** Stops as soon as the output passes `maxBody`, so a bomb is never inflated whole. */
export function inflate(bytes: Uint8Array, compression: Compression, maxBody: number): Uint8Array {
  // Loaded here because most workers never see a compressed body.
  // deno-lint-ignore no-process-global
  const zlib = process.getBuiltinModule("node:zlib");
  const run = zlib[METHODS[compression]];
  const maxOutputLength = Math.min(Math.floor(maxBody), 2 ** 31 - 1);
  let inflated: Inflated;
  try {
    inflated = run(bytes, { maxOutputLength, info: true }) as unknown as Inflated;
  } catch (error) {
    const { code, message } = error as Error & { code?: string };
    if (code === "ERR_BUFFER_TOO_LARGE") throw tooLarge("The inflated body", maxBody);
    throw corrupt(compression, message);
  }
  // zlib ignores whatever follows the end of the stream.
  if (inflated.engine.bytesWritten < bytes.length) {
    throw corrupt(compression, "data after its end");
  }
  return inflated.buffer;
}

function corrupt(compression: Compression, cause: string): UnreadableBody {
  const format = compression === "deflate" ? "deflate in the zlib format" : compression;
  return new UnreadableBody(`The body is not valid ${format}: ${cause}.`, AS_BYTES);
}
