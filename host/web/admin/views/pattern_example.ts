// Text that a regular expression matches. The expression is a function's, so it is parsed and never
// run: one that backtracks for ever would stop the host.

import { type AST, RegExpParser } from "@eslint-community/regexpp";

/** Bounds the work and the result, since repeats can nest. */
const MAX_STEPS = 5000;

const CHARACTERS = [..."aA1bcdefghijklmnopqrstuvwxyzBCDEFGHIJKLMNOPQRSTUVWXYZ234567890-_.+/:@ "];

/**
 * Takes the first alternative of each choice, and each repeat `extra` times more than it must.
 * Lookarounds and backreferences are ignored. Undefined if the pattern cannot be read.
 */
export function textMatching(pattern: string, extra: number): string | undefined {
  const unicode = /\\[pPu]\{/.test(pattern);
  let steps = 0;
  const write = (node: AST.Pattern | AST.Element): string => {
    if (++steps > MAX_STEPS) throw new RangeError("The pattern needs too long a text");
    switch (node.type) {
      case "Pattern":
      case "Group":
      case "CapturingGroup":
        return node.alternatives[0].elements.map(write).join("");
      case "Quantifier": {
        let text = "";
        const count = Math.min(node.min + extra, node.max);
        for (let done = 0; done < count; done++) text += write(node.element);
        return text;
      }
      case "Character":
        return String.fromCodePoint(node.value);
      case "CharacterClass":
      case "CharacterSet": {
        // A class matches one character, so it cannot backtrack.
        const oneOf = new RegExp(node.raw, unicode ? "u" : "");
        return [...CHARACTERS, ...node.raw].find((character) => oneOf.test(character)) ?? "";
      }
      default:
        return "";
    }
  };
  try {
    return write(new RegExpParser().parsePattern(pattern, 0, pattern.length, { unicode }));
  } catch {
    return undefined;
  }
}
