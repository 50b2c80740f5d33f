/** The bytes that each part of a value counts as. */
export interface Weights {
  readonly value: number;
  /** For an object or array, and for a key, on top of the value's and the text's. */
  readonly container: number;
  readonly key: number;
  readonly text: (text: string) => number;
}

/** Between what a number in a list takes (8 bytes) and what a key that no other object has takes (over 100). */
const HEAP: Weights = { value: 40, container: 0, key: 40, text: ({ length }) => length };

/** An estimate of the heap bytes that a parsed value holds. Counting stops once it passes `max`, so a cycle is harmless. */
export function weigh(value: unknown, max = 2 ** 30, weights = HEAP): number {
  let bytes = 0;
  const holders: object[] = [];
  const count = (part: unknown): void => {
    bytes += weights.value;
    if (typeof part === 'string') bytes += weights.text(part);
    else if (typeof part === 'object' && part !== null) {
      bytes += weights.container;
      holders.push(part);
    }
  };
  count(value);
  for (let holder = holders.pop(); holder && bytes <= max; holder = holders.pop()) {
    if (Array.isArray(holder)) for (let at = 0; at < holder.length && bytes <= max; at++) count(holder[at]);
    else
      for (const key in holder) {
        bytes += weights.key + weights.text(key);
        count((holder as Record<string, unknown>)[key]);
        if (bytes > max) break;
      }
  }
  return bytes;
}
