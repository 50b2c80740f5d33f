import { isUnspaced } from './analyzer.js';
import { Postings } from './postings.js';

const FRAGMENT_LENGTH = 4;
const MIN_SIMILARITY = 0.35;

/** Finds the indexed terms that are spelt much like another: compounds, abbreviations, and what stemming missed. */
export class Lookalikes {
  /** Terms by n-gram. Weights are normalized, so that summing them gives a cosine similarity. */
  readonly #byFragment = new Postings<string>();

  add(term: string): void {
    const fragments = fragmentsOf(term);
    for (const fragment of fragments) this.#byFragment.add(fragment, term, 1 / Math.sqrt(fragments.size));
  }

  delete(term: string): void {
    for (const fragment of fragmentsOf(term)) this.#byFragment.delete(fragment, term);
  }

  /** Similar terms, each with a similarity from 0 to 1. */
  of(term: string): [term: string, similarity: number][] {
    // A single character may be a word, so it matches bigrams. Two bigrams that share a character are seldom related.
    if (isUnspaced(term) && Array.from(term).length > 1) return [];
    const fragments = fragmentsOf(term);
    const similarities = new Map<string, number>();
    for (const fragment of fragments) {
      for (const [other, weight] of this.#byFragment.get(fragment)) {
        similarities.set(other, (similarities.get(other) ?? 0) + weight / Math.sqrt(fragments.size));
      }
    }
    return [...similarities].filter(([, similarity]) => similarity >= MIN_SIMILARITY);
  }
}

function fragmentsOf(term: string): Set<string> {
  if (isUnspaced(term)) return new Set(term);
  const marked = `^${term}`;
  const length = marked.length - FRAGMENT_LENGTH + 1;
  return new Set(Array.from({ length }, (_, start) => marked.slice(start, start + FRAGMENT_LENGTH)));
}
