import type { Config } from "../../api/config.ts";
import type { Envelope } from "./envelope.ts";
import { nestjs } from "./nestjs.ts";

export type EnvelopeName = NonNullable<Config["envelope"]>;

/** The codec for each value of `config.envelope`. */
export const ENVELOPES: Record<EnvelopeName, Envelope> = { nestjs };
