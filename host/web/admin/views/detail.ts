// A function's page: what each host reports of the function, and the sum of those reports.

import { ENVELOPES } from "../../../message/envelopes/mod.ts";
import { type Call, type CallReport, newestFirst, reportCall } from "./calls.ts";
import { configOf, permissionsOf, type Rows } from "./config_rows.ts";
import { exampleOf } from "./example.ts";
import { type Period, type Rates, ratesOf, STEPS } from "../history.ts";
import { type Gathered, type Sources, withHosts } from "../sources.ts";

const MAX_CALLS = 50;
const MAX_FAILURES = 20;

export interface DetailReport {
  series: (Period | null)[];
  recent: CallReport[];
  failures: CallReport[];
  config: Rows;
  permissions: Rows;
  /** A JSON body that follows its input schema. */
  example?: string;
}

export interface Detail extends Pick<DetailReport, "config" | "permissions" | "example"> {
  /** The host that the config and permissions are of. */
  host: string;
  /** The last five minutes. */
  series: Rates[];
  recent: Call[];
  failures: Call[];
  unanswered: Gathered<unknown>["unanswered"];
}

/** Null if the function has not loaded on this host. */
export function reportDetail({ host, history }: Sources, name: string): DetailReport | null {
  const serving = host.deployments.get(name)?.serving;
  if (!serving) return null;
  const { definition: { settings, schemas, program }, endpoint: { stats } } = serving;
  const data = schemas.input && exampleOf(schemas.input);
  const example = settings.envelope
    ? ENVELOPES[settings.envelope].example(settings.name, data)
    : data;
  return {
    series: history.periods(stats, STEPS / 2, 2),
    recent: stats.recent.newestFirst().slice(0, MAX_CALLS).map((call) => reportCall(name, call)),
    failures: stats.recentFailures.newestFirst().slice(0, MAX_FAILURES).map((call) =>
      reportCall(name, call)
    ),
    config: configOf(settings),
    permissions: permissionsOf(program.sandbox),
    example: JSON.stringify(example, null, 2),
  };
}

/** Undefined if the function has loaded on no host. */
export function detailOf(gathered: Gathered<DetailReport | null>): Detail | undefined {
  const { answers, unanswered } = gathered;
  const first = answers.find(({ answer }) => answer);
  if (!first?.answer) return undefined;
  const { series, config, permissions, example } = first.answer;
  const calls = (list: "recent" | "failures"): Call[] =>
    newestFirst(withHosts(gathered, (report) => report?.[list] ?? []));
  return {
    host: first.host,
    config,
    permissions,
    example,
    series: series.map((_, at) => ratesOf(answers.map(({ answer }) => answer?.series[at] ?? null))),
    recent: calls("recent").slice(0, MAX_CALLS),
    failures: calls("failures").slice(0, MAX_FAILURES),
    unanswered,
  };
}
