/**
 * Makes `read` answer once for each key until the running code next awaits. A start reads hundreds
 * of functions in one turn, and each would list the same folders. No answer outlives that turn.
 */
export function perTurn<Args extends unknown[], Result>(
  read: (...args: Args) => Result,
  keyOf: (...args: Args) => unknown = (...args) => args[0],
): (...args: Args) => Result {
  const answers = new Map<unknown, Result>();
  return (...args) => {
    const key = keyOf(...args);
    if (answers.has(key)) return answers.get(key)!;
    if (answers.size === 0) queueMicrotask(() => answers.clear());
    const answer = read(...args);
    answers.set(key, answer);
    return answer;
  };
}
