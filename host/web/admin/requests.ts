// What the API's routes share: reading a request, refusing one, and logging an action.

import { getLogger } from "@logtape/logtape";
import type { Context } from "hono";
import { HTTPException } from "hono/http-exception";
import type { z } from "zod";
import { messageOf } from "../../api/errors.ts";
import { parseOrExplain } from "../../config/explain.ts";
import { type Address, reportAddress } from "./views/address.ts";
import { askAll } from "./questions.ts";
import type { Sources } from "./sources.ts";

const log = getLogger(["warren", "admin"]);

/** A function is named in the query, since a path could not hold every name. */
export function nameIn({ req }: Context): string {
  return req.query("name") ?? "";
}

/** Of the function that the request names. Other hosts are asked only if this one cannot tell. */
export async function addressFor(c: Context, sources: Sources): Promise<Address> {
  const own = reportAddress(sources, nameIn(c));
  if (own && own !== "not loaded") return own;
  const all = (await askAll(sources, "address", nameIn(c))).answers.map(({ answer }) => answer);
  if (!all.some(Boolean)) refuse(404, "There is no such function");
  return all.find((address) => !!address && address !== "not loaded") ??
    refuse(409, "This function has not loaded, so its queue is not known");
}

export async function parse<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
): Promise<z.output<Schema>> {
  try {
    return parseOrExplain(schema, await value, "request");
  } catch (error) {
    return refuse(400, messageOf(error));
  }
}

export function audit(c: Context, event: string, what: string): void {
  log.info("{what} from the dashboard", { event, what, function: nameIn(c) });
}

export function refuse(status: 400 | 404 | 409 | 413 | 503, message: string): never {
  throw new HTTPException(status, { message });
}
