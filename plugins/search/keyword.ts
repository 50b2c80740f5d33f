import type { RegisteredTool, ToolChange } from '../../src/contracts/events.js';
import type { SearchIndex, SearchOptions, SearchPlugin, SearchResult } from '../../src/contracts/search.js';
import { frequenciesOf } from './fields.js';
import { Lookalikes } from './lookalikes.js';
import { Postings } from './postings.js';
import { nameKey, termsOf, weighQuery } from './terms.js';
import { SYNONYMS } from './vocabulary.js';

/** BM25's `k1`: the frequency at which a term has half of its greatest effect. */
const SATURATION = 1.4;
const LOOKALIKE_WEIGHT = 0.7;
const SYNONYM_WEIGHT = 0.6;
/** The gain for a tool whose whole name is in the query. */
const NAME_BONUS = 0.5;
/** Only a tool that the query names scores more. */
const BEST_UNNAMED_SCORE = 0.99;

/** The default ranker: BM25F over names, descriptions and parameters. It needs no model or network. */
export class KeywordSearch implements SearchPlugin {
  createIndex(): SearchIndex {
    return new KeywordIndex();
  }
}

interface Entry {
  readonly tool: RegisteredTool;
  readonly terms: readonly string[];
}

export class KeywordIndex implements SearchIndex {
  /** Postings name a tool by its slot in this list, so that a search can add up its scores in typed arrays. */
  readonly #entries: (Entry | undefined)[] = [];
  readonly #freeSlots: number[] = [];
  readonly #slotByName = new Map<string, number>();
  /** How well each term describes a tool, from 0 to 1. */
  readonly #byTerm = new Postings<number>();
  /** What part of a tool's name each term is. */
  readonly #byNameTerm = new Postings<number>();
  readonly #byNameKey = new Postings<number>();
  readonly #lookalikes = new Lookalikes();

  update({ added, removed, updated }: ToolChange): void {
    for (const { name } of [...removed, ...updated, ...added]) this.#remove(name);
    for (const tool of [...updated, ...added]) this.#add(tool);
  }

  search(query: string, { limit, server }: SearchOptions & { readonly limit: number }): SearchResult[] {
    if (limit < 1) return [];
    const strengths = this.#strengths(weighQuery(query));
    const named = this.#byNameKey.get(nameKey(query));
    for (const slot of named.keys()) strengths[slot] = Infinity;
    if (server !== undefined) {
      for (const [slot, entry] of this.#entries.entries()) if (entry?.tool.server !== server) strengths[slot] = 0;
    }

    const least = leastOfBest(strengths, limit);
    const results: SearchResult[] = [];
    for (let slot = 0; slot < strengths.length; slot++) {
      const strength = strengths[slot]!;
      if (strength === 0 || strength < least) continue;
      const score = named.has(slot) ? 1 : BEST_UNNAMED_SCORE * Math.tanh(2 * strength);
      results.push({ tool: this.#entries[slot]!.tool, score });
    }
    return bestFirst(results, query).slice(0, limit);
  }

  /** By slot, the share of the query that each tool accounts for. A term that no tool has counts against them all. */
  #strengths(query: ReadonlyMap<string, number>): Float64Array {
    const sums = new Float64Array(this.#entries.length);
    const bestForTerm = new Float64Array(sums.length);
    let attainable = 0;
    for (const [term, weight] of query) {
      const ownCount = this.#byTerm.get(term).size;
      attainable += weight * this.#rarity(ownCount);
      bestForTerm.fill(0);
      for (const [variant, closeness] of this.#variantsOf(term)) {
        const tools = this.#byTerm.get(variant);
        // A rare variant of a common term is worth no more than the term.
        const worth = weight * closeness * this.#rarity(Math.max(ownCount, tools.size));
        tools.forEach((fit, slot) => {
          const gain = worth * fit - bestForTerm[slot]!;
          if (gain <= 0) return;
          bestForTerm[slot]! += gain;
          sums[slot]! += gain;
        });
      }
    }
    const nameShares = this.#nameShares([...query.keys()]);
    for (let slot = 0; slot < sums.length; slot++) {
      if (sums[slot]! > 0) sums[slot]! *= (1 + NAME_BONUS * nameShares[slot]! ** 2) / attainable;
    }
    return sums;
  }

  /** By slot, how much of each tool's name the terms or their synonyms spell out. */
  #nameShares(terms: readonly string[]): Float64Array {
    const shares = new Float64Array(this.#entries.length);
    for (const term of new Set(terms.flatMap((own) => [own, ...(SYNONYMS.get(own) ?? [])]))) {
      this.#byNameTerm.get(term).forEach((share, slot) => (shares[slot]! += share));
    }
    return shares;
  }

  #variantsOf(term: string): Map<string, number> {
    const variants = new Map<string, number>();
    for (const [other, similarity] of this.#lookalikes.of(term)) variants.set(other, LOOKALIKE_WEIGHT * similarity);
    for (const synonym of SYNONYMS.get(term) ?? []) variants.set(synonym, SYNONYM_WEIGHT);
    return variants.set(term, 1);
  }

  /** BM25's inverse document frequency. */
  #rarity(toolCount: number): number {
    return Math.log((this.#slotByName.size + 1) / (toolCount + 0.5));
  }

  #add(tool: RegisteredTool): void {
    const slot = this.#freeSlots.pop() ?? this.#entries.length;
    const frequencies = frequenciesOf(tool);
    this.#entries[slot] = { tool, terms: [...frequencies.keys()] };
    this.#slotByName.set(tool.name, slot);
    for (const [term, frequency] of frequencies) {
      if (!this.#byTerm.has(term)) this.#lookalikes.add(term);
      this.#byTerm.add(term, slot, frequency / (frequency + SATURATION));
    }
    const nameTerms = termsOf(tool.originalName);
    for (const term of nameTerms) this.#byNameTerm.add(term, slot, 1 / nameTerms.length);
    for (const key of nameKeysOf(tool)) this.#byNameKey.add(key, slot);
  }

  #remove(name: string): void {
    const slot = this.#slotByName.get(name);
    if (slot === undefined) return;
    const { tool, terms } = this.#entries[slot]!;
    for (const term of terms) {
      this.#byTerm.delete(term, slot);
      this.#byNameTerm.delete(term, slot);
      if (!this.#byTerm.has(term)) this.#lookalikes.delete(term);
    }
    for (const key of nameKeysOf(tool)) this.#byNameKey.delete(key, slot);
    this.#entries[slot] = undefined;
    this.#slotByName.delete(name);
    this.#freeSlots.push(slot);
  }
}

/** The strength that a tool needs to be among the best `count`. Sorting every match would cost more than scoring it. */
function leastOfBest(strengths: Float64Array, count: number): number {
  let least = 0;
  let best: number[] = [];
  const prune = (): void => {
    best = best.sort((a, b) => b - a).slice(0, count);
    least = best[count - 1] ?? least;
  };
  for (let slot = 0; slot < strengths.length; slot++) {
    if (strengths[slot]! > least && best.push(strengths[slot]!) > 2 * count) prune();
  }
  prune();
  return least;
}

function nameKeysOf({ name, originalName, server }: RegisteredTool): string[] {
  return [name, originalName, `${server} ${originalName}`].map(nameKey);
}

/** Sorts in place. A tie goes to the name as it was typed, and then by name, so the order of indexing never shows. */
export function bestFirst(results: SearchResult[], query: string): SearchResult[] {
  const typed = query.trim();
  const exactness = ({ tool }: SearchResult): number =>
    2 * Number(tool.name === typed) + Number(tool.originalName === typed);
  return results.sort(
    (a, b) => b.score - a.score || exactness(b) - exactness(a) || (a.tool.name < b.tool.name ? -1 : 1),
  );
}
