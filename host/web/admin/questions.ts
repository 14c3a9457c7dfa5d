// What hosts ask each other on behalf of a dashboard. The fleet bounds each answer's size, and masks
// it as the log is masked.

import { z } from "zod";
import { LOG_LEVELS } from "../../log/record.ts";
import { reportAddress } from "./views/address.ts";
import { reportDetail } from "./views/detail.ts";
import { reportHost } from "./views/host_report.ts";
import { reportRoutes } from "./views/routing.ts";
import { type Gathered, type Sources, TOPIC } from "./sources.ts";
import { reportCalls } from "./views/trace.ts";

const text = z.string("a string").max(1000, "at most 1000 characters");

export const idSchema = text.min(1, "an id");

export const logQuerySchema = z.object({
  name: text.default(""),
  text: text.optional(),
  level: z.enum(LOG_LEVELS, LOG_LEVELS.join(", ")).optional(),
});

const callQuerySchema = z.object({ ids: z.array(text).max(1000) });

function question<Input, Answer>(
  input: z.ZodType<Input>,
  answer: (sources: Sources, input: Input) => Answer,
): { input: z.ZodType<Input>; answer(sources: Sources, input: Input): Answer } {
  return { input, answer };
}

const QUESTIONS = {
  overview: question(z.null(), reportHost),
  routes: question(z.null(), reportRoutes),
  detail: question(text, reportDetail),
  address: question(text, reportAddress),
  calls: question(callQuerySchema, reportCalls),
  log: question(logQuerySchema, ({ logBuffer }, query) => logBuffer.search(query)),
};

type Name = keyof typeof QUESTIONS;
type InputOf<Asked extends Name> = z.output<typeof QUESTIONS[Asked]["input"]>;
type AnswerTo<Asked extends Name> = Awaited<ReturnType<typeof QUESTIONS[Asked]["answer"]>>;

/** This host's answer to what `askAll` has sent. */
export function answer(sources: Sources, asked: unknown): unknown {
  const { name, input } = Object(asked);
  if (!Object.hasOwn(QUESTIONS, name)) throw new Error("Its version of Warren cannot tell this");
  const question = QUESTIONS[name as Name];
  return question.answer(sources, question.input.parse(input) as never);
}

export async function askAll<Asked extends Name>(
  { host: { fleet } }: Sources,
  name: Asked,
  input: InputOf<Asked>,
): Promise<Gathered<AnswerTo<Asked>>> {
  const all = await fleet.ask(TOPIC, { name, input }, z.custom<AnswerTo<Asked>>());
  return {
    answers: all.flatMap(({ host, value, error }) =>
      error === undefined ? { host, answer: value } : []
    ),
    unanswered: all.flatMap(({ host, error }) => error === undefined ? [] : { host, error }),
  };
}
