import { type RegisteredTool, truncate } from '../../src/plugin/index.js';
import { Postings } from './postings.js';

const MAX_EXAMPLES = 50;
const MAX_EXAMPLE_CHARS = 500;

/** The example queries that are indexed. */
export function examplesOf({ exampleQueries = [] }: RegisteredTool): string[] {
  return exampleQueries
    .slice(0, MAX_EXAMPLES)
    .filter((example) => example.trim() !== '')
    .map((example) => truncate(example, MAX_EXAMPLE_CHARS));
}

interface Example {
  readonly slot: number;
  readonly terms: readonly string[];
}

/** Compares a query with each example alone, since one example has little weight among a tool's many. */
export class NearestExamples {
  /** Each term's fraction of an example. */
  readonly #byTerm = new Postings<Example>();
  readonly #bySlot = new Map<number, readonly Example[]>();

  add(slot: number, termLists: readonly (readonly string[])[]): void {
    const examples = termLists.map((terms) => ({ slot, terms }));
    this.#bySlot.set(slot, examples);
    for (const example of examples) {
      for (const term of example.terms) this.#byTerm.add(term, example, 1 / example.terms.length);
    }
  }

  delete(slot: number): void {
    for (const example of this.#bySlot.get(slot) ?? []) {
      for (const term of example.terms) this.#byTerm.delete(term, example);
    }
    this.#bySlot.delete(slot);
  }

  /** Raises each tool's strength to its best example's similarity, which is 1 for the same terms and falls quickly. */
  raise(strengths: Float64Array, query: readonly (readonly [term: string, worth: number])[]): void {
    const total = query.reduce((sum, [, worth]) => sum + worth, 0);
    const overlaps = new Map<Example, { ofQuery: number; ofExample: number }>();
    for (const [term, worth] of query) {
      for (const [example, share] of this.#byTerm.get(term)) {
        const { ofQuery = 0, ofExample = 0 } = overlaps.get(example) ?? {};
        overlaps.set(example, { ofQuery: ofQuery + worth / total, ofExample: ofExample + share });
      }
    }
    for (const [{ slot }, { ofQuery, ofExample }] of overlaps) {
      strengths[slot] = Math.max(strengths[slot]!, ofQuery ** 2 * ofExample);
    }
  }
}
