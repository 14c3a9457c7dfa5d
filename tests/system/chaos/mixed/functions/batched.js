import { PermanentError } from "warren";
import { resultOf, settings } from "./_shared.js";

const SIZE = 16;

export const config = { ...settings(64), batch: { size: SIZE, wait: 50 } };

export default (inputs, { items }) => {
  if (inputs.length > SIZE) return inputs.map(() => new PermanentError("The batch is too large"));
  return inputs.map(({ n, kind }, index) => {
    const { attempt, publish } = items[index];
    if (n % 23 === 0 && attempt < 2) {
      publish("results", { n, value: "from a failed item" });
      return new Error("Not yet");
    }
    return kind.endsWith("request") ? resultOf(n) : publish("results", resultOf(n));
  });
};
