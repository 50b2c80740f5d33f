/** Between what a number in a list takes (8 bytes) and what a key that no other object has takes (over 100). */
const BYTES_PER_VALUE = 40;

/** An estimate of the heap bytes that a parsed value holds. Counting stops once it passes `max`, so a cycle is harmless. */
export function weigh(value: unknown, max = 2 ** 30): number {
  let bytes = 0;
  const holders: object[] = [];
  const count = (part: unknown): void => {
    bytes += BYTES_PER_VALUE;
    if (typeof part === 'string') bytes += part.length;
    else if (typeof part === 'object' && part !== null) holders.push(part);
  };
  count(value);
  for (let holder = holders.pop(); holder && bytes <= max; holder = holders.pop()) {
    if (Array.isArray(holder)) for (let at = 0; at < holder.length && bytes <= max; at++) count(holder[at]);
    else
      for (const key in holder) {
        bytes += BYTES_PER_VALUE + key.length;
        count((holder as Record<string, unknown>)[key]);
      }
  }
  return bytes;
}
