import { unlessAborted } from "./abort.ts";

export interface Source<Item> {
  /** Undefined at the end. */
  next(): Promise<Item | undefined>;
  close(): void;
}

/**
 * Opens a source when its first value is asked for, and closes it when the loop is left or `signal`
 * aborts. After an abort, the loop throws the signal's reason.
 */
export async function* readStream<Item, Value>(
  open: () => Promise<Source<Item>>,
  decode: (item: Item) => Value,
  signal: AbortSignal = new AbortController().signal,
): AsyncGenerator<Value, void, undefined> {
  const source = await open();
  const close = (): void => source.close();
  signal.addEventListener("abort", close);
  try {
    for (let item; (item = await unlessAborted(source.next(), signal)) !== undefined;) {
      yield decode(item);
    }
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}
