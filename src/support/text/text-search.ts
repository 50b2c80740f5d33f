import { spend } from '../async/step-limit.js';

/** Gives the end of the first occurrence at or after `from`, or -1. */
export type TextSearch = (text: string, from: number) => number;

const CHARACTERS_PER_STEP = 4;

/** A search in linear time, by Knuth, Morris and Pratt. `indexOf` may take the product of the two lengths. */
export function searchFor(wanted: string): TextSearch {
  /** For each length of a partial match, the longest shorter one that ends at the same place. */
  const fallbacks = [0, 0];
  const extend = (length: number, code: number): number => {
    while (length > 0 && wanted.charCodeAt(length) !== code) length = fallbacks[length]!;
    return wanted.charCodeAt(length) === code ? length + 1 : 0;
  };
  for (let at = 1; at < wanted.length; at++) fallbacks.push(extend(fallbacks[at]!, wanted.charCodeAt(at)));

  return (text, from) => {
    for (let at = from, length = 0; at < text.length; at++) {
      if (at % CHARACTERS_PER_STEP === 0) spend(1);
      length = extend(length, text.charCodeAt(at));
      if (length === wanted.length) return at + 1;
    }
    return -1;
  };
}
