import type { Config } from "../../api/config.ts";
import { celery } from "./celery.ts";
import type { Envelope, Reporting } from "./envelope.ts";
import { nestjs } from "./nestjs.ts";

export type EnvelopeName = NonNullable<Config["envelope"]>;

/** The codec for each value of `config.envelope`. */
export const ENVELOPES: Record<EnvelopeName, Envelope> = { nestjs, celery };

export function reportingOf({ envelope }: { envelope?: EnvelopeName }): Reporting | undefined {
  return envelope && ENVELOPES[envelope].reporting;
}
