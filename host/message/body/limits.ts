import { Refusal } from "../../api/errors.ts";

/** Deeper values overflow the stack of whatever walks them next, such as a schema. */
export const MAX_DEPTH = 1000;

/** Converting digits to a bigint takes more than linear time. Python stops at the same length. */
export const MAX_DIGITS = 4300;

export function tooLarge(what: string, maxBody: number): Refusal {
  return new Refusal(
    "too_large",
    `${what} is over the limit of ${maxBody} bytes. Send less, or raise maxBody.`,
  );
}
