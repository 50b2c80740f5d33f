/** Each character adds five bits to a 30-bit hash, so the hash covers the last six characters. */
const WINDOW_LENGTH = 6;

const nextHash = (hash: number, code: number): number => ((hash << 5) ^ code) & 0x3fffffff;

interface IndexedText<Value> {
  readonly text: string;
  readonly value: Value;
  /** The end offset in `text` of the window whose hash indexes it. */
  readonly windowEnd: number;
}

/** Finds which of many texts occur in another, in time that does not depend on how many there are. */
export class SubstringIndex<Value> {
  readonly #byHash = new Map<number, Set<IndexedText<Value>>>();

  /** `text` needs at least six characters. Returns the function that removes it. */
  add(text: string, value: Value): () => void {
    // Tokens share prefixes and suffixes, so each is indexed by the window that the fewest others use.
    let best = { hash: 0, windowEnd: 0, others: Infinity };
    for (let end = 1, hash = 0; end <= text.length && best.others > 0; end++) {
      hash = nextHash(hash, text.charCodeAt(end - 1));
      const others = this.#byHash.get(hash)?.size ?? 0;
      if (end >= WINDOW_LENGTH && others < best.others) best = { hash, windowEnd: end, others };
    }
    const entry = { text, value, windowEnd: best.windowEnd };
    const bucket = this.#byHash.get(best.hash) ?? new Set();
    this.#byHash.set(best.hash, bucket.add(entry));
    return () => {
      if (bucket.delete(entry) && bucket.size === 0) this.#byHash.delete(best.hash);
    };
  }

  findIn(haystack: string): { text: string; value: Value }[] {
    const found = new Set<IndexedText<Value>>();
    for (let end = 1, hash = 0; end <= haystack.length && this.#byHash.size > 0; end++) {
      hash = nextHash(hash, haystack.charCodeAt(end - 1));
      const bucket = this.#byHash.get(hash);
      if (!bucket) continue;
      for (const entry of bucket) if (haystack.startsWith(entry.text, end - entry.windowEnd)) found.add(entry);
    }
    return [...found];
  }
}
