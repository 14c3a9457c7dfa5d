/** Bodies to values and back. Shared with the client, so it uses nothing that Node 20 lacks. */
export { decodeBody } from "./decode.ts";
export { encodeBody } from "./encode.ts";
export { isJsonType, type Labels } from "./labels.ts";
export { parseJson } from "./parse_json.ts";
export { stringifyJson } from "./stringify_json.ts";
