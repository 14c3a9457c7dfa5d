// Types that come from a function's own `config` and signature. None of this exists at run time.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Context } from "./context.ts";
import type { AfterJson } from "./json.ts";
import type { Reply } from "./reply.ts";

/** What a function receives: `Input<typeof config>`, where `config` is written with `satisfies`. */
export type Input<Config> = Config extends { input: infer Schema extends StandardSchemaV1 }
  ? StandardSchemaV1.InferOutput<Schema>
  : unknown;

/** What a function must return. */
export type Output<Config> = Config extends { output: infer Schema extends StandardSchemaV1 }
  ? StandardSchemaV1.InferInput<Schema>
  : unknown;

type Plain<Value> = Value | AsyncIterable<Value> | Response;
type Returned<Value> =
  | Plain<Value>
  | Reply<Plain<Value>>
  | Promise<Plain<Value> | Reply<Plain<Value>>>;

/** A whole function, for `export default (async (input, ctx) => ...) satisfies Handler<typeof config>`. */
export type Handler<Config> = (input: Input<Config>, context: Context) => Returned<Output<Config>>;

/** A function's file, as `import type * as Name` or `typeof import(...)` gives it. */
export interface FunctionFile {
  // deno-lint-ignore no-explicit-any
  default(input: any, context: any): unknown;
}

/** For a caller that names no function's type. */
export interface Untyped {
  default(input: unknown): unknown;
}

/** What a caller sends to the function in `File`. */
export type InputOf<File extends FunctionFile> = File extends
  { config: { input: infer Schema extends StandardSchemaV1 } } ? StandardSchemaV1.InferInput<Schema>
  : OneOf<File, Parameters<File["default"]>[0]>;

/** What a caller gets back. The values of a stream come as an array, or as one run of bytes. */
export type ResultOf<File extends FunctionFile> = unknown extends RawResult<File> ? ValueOf<File>
  : [RawResult<File>] extends [never] ? ValueOf<File>
  : [RawResult<File>] extends [AsyncIterable<unknown>]
    ? ValueOf<File> extends Uint8Array ? Uint8Array : ValueOf<File>[]
  : ValueOf<File>;

/** Each value that a reader of the function's stream gets. */
export type ValueOf<File extends FunctionFile> = AfterJson<
  File extends { config: { output: infer Schema extends StandardSchemaV1 } }
    ? StandardSchemaV1.InferOutput<Schema>
    : Yielded<RawResult<File>>
>;

type RawResult<File extends FunctionFile> = Unwrapped<
  Awaited<OneOf<File, Awaited<ReturnType<File["default"]>>>>
>;

type Yielded<Result> = Result extends Response ? unknown
  : Result extends AsyncIterable<infer Value> ? Value
  : Result;

/** A function with `batch` takes and returns arrays, but each caller has one item. */
type OneOf<File, Value> = File extends { config: { batch: object } }
  ? Value extends readonly (infer Item)[] ? Exclude<Item, Error> : Value
  : Value;

type Unwrapped<Result> = Result extends Reply<infer Value> ? Value : Result;
