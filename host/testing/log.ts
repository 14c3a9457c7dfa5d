// A test host's log. Its records are masked as a host's are, since a failed test may print them.

import { maskRecord, redact } from "../log/mask.ts";
import type { LogRecord } from "../log/record.ts";
import { isRecord } from "../message/table.ts";
import type { CallContext } from "../runtime/context.ts";
import { inspect, toLogValue } from "../runtime/log_value.ts";

/**
 * `record` as a host would write it for the function `name`: a copy in plain data, which the
 * function's later changes do not reach. `from` is the call that logs, if one does.
 */
export function asLogged(record: LogRecord, name: string, from?: CallContext): LogRecord {
  const data = toLogValue(record.fields);
  const { level, message, fields } = maskRecord(
    {
      ...record,
      message: inspect(record.message),
      fields: isRecord(data) ? data : { detail: data },
    },
    (text) => redact(from?.mask(text) ?? text),
  );
  return { level, message, fields: { ...fields, function: name } };
}
