import { injectable } from 'inversify';
import {
  checkOptions,
  forEachInSlices,
  localNameOf,
  type RegisteredTool,
  type SearchIndex,
  type SearchOptions,
  type SearchPlugin,
  type SearchResult,
  type ToolChange,
} from '../../src/plugin/index.js';
import { Analyzer } from './analyzer.js';
import { examplesOf, NearestExamples } from './examples.js';
import { DEFINITION_FIELDS, FIELDS_WITH_EXAMPLES, frequenciesOf } from './fields.js';
import { Lookalikes } from './lookalikes.js';
import { ToolNames } from './names.js';
import { Postings } from './postings.js';
import { BEST_UNNAMED_SCORE, type Matches, rank } from './ranking.js';
import { KEYWORD_RULES, type KeywordSearchOptions } from './vocabulary.js';

/** BM25's `k1`: the frequency at which a term has half of its greatest effect. */
const SATURATION = 1.4;
const LOOKALIKE_WEIGHT = 0.7;
const SYNONYM_WEIGHT = 0.6;
/** The gain for a tool whose whole name is in the query. */
const NAME_BONUS = 0.5;
/** A tool with examples has more words to match. At full weight, it would crowd out the tools that have none. */
const WEIGHT_WITH_EXAMPLES = 0.65;

const fitOf = (frequency: number): number => frequency / (frequency + SATURATION);

/** Maps an unbounded match strength to a score below 1. */
export const scoreOf = (strength: number): number => BEST_UNNAMED_SCORE * Math.tanh(2 * strength);

/** The default ranker: BM25F over names, descriptions, parameters and examples. It needs no model or network. */
@injectable()
export class KeywordSearch implements SearchPlugin {
  readonly #analyzer: Analyzer | undefined;

  constructor(options: KeywordSearchOptions = {}) {
    checkOptions('KeywordSearch', options, KEYWORD_RULES);
    this.#analyzer = Analyzer.custom(options);
  }

  createIndex(): SearchIndex {
    return new KeywordIndex(this.#analyzer);
  }
}

export class KeywordIndex implements SearchIndex {
  /** Postings refer to a tool by its index (slot) in this list, so that a search can sum scores in typed arrays. */
  readonly #tools: (RegisteredTool | undefined)[] = [];
  readonly #termsBySlot: (readonly string[])[] = [];
  readonly #freeSlots: number[] = [];
  readonly #slotByName = new Map<string, number>();
  /** How well each term describes a tool, from 0 to 1. It is 0 for a term that only the tool's examples have. */
  readonly #byTerm = new Postings<number>();
  /** The same for the tools that have examples, with these counted in. */
  readonly #byTermWithExamples = new Postings<number>();
  readonly #nearestExamples = new NearestExamples();
  /** Each term's fraction of a tool's name. */
  readonly #byNameTerm = new Postings<number>();
  readonly #names = new ToolNames();
  readonly #lookalikes = new Lookalikes();
  /** Changes that are not indexed yet, by name. `undefined` is a removal. */
  readonly #queued = new Map<string, RegisteredTool | undefined>();
  readonly #analyzer: Analyzer;
  #indexing: Promise<void> | undefined;

  constructor(analyzer = Analyzer.standard()) {
    this.#analyzer = analyzer;
  }

  update({ added, removed, updated }: ToolChange): void {
    for (const { name } of removed) {
      if (this.#slotByName.has(name)) this.#queued.set(name, undefined);
      else this.#queued.delete(name);
    }
    for (const tool of [...updated, ...added]) this.#queued.set(tool.name, tool);
  }

  async ready(): Promise<void> {
    while (this.#queued.size > 0) {
      this.#indexing ??= forEachInSlices(this.#queued, (change) => this.#apply(change)).finally(() => {
        this.#indexing = undefined;
      });
      await this.#indexing;
    }
  }

  search(query: string, { limit, server }: SearchOptions & { readonly limit: number }): SearchResult[] {
    if (limit < 1) return [];
    return rank(this.match(query, server), limit, scoreOf);
  }

  /** Scores every tool, after indexing any queued changes. */
  match(query: string, server: string | undefined): Matches {
    for (const change of this.#queued) this.#apply(change);
    const tools =
      server === undefined
        ? this.#tools.slice()
        : this.#tools.map((tool) => (tool?.server === server ? tool : undefined));
    const terms = this.#analyzer.weighQuery(query);
    const strengths = this.#strengths(terms, this.#byTerm);
    if (this.#byTermWithExamples.size > 0) this.#raiseByExamples(strengths, terms);
    return { named: this.#names.namedBy(query, server), tools, strengths };
  }

  /** By slot, the fraction of the query that each tool matches. A term that no tool has lowers every score. */
  #strengths(query: ReadonlyMap<string, number>, fits: Postings<number>): Float64Array {
    const sums = new Float64Array(this.#tools.length);
    const bestForTerm = new Float64Array(sums.length);
    let attainable = 0;
    for (const [term, weight] of query) {
      const ownCount = this.#byTerm.get(term).size;
      attainable += weight * this.#rarity(ownCount);
      bestForTerm.fill(0);
      for (const [variant, closeness] of this.#variantsOf(term)) {
        // A rare variant of a common term is worth no more than the term.
        const worth = weight * closeness * this.#rarity(Math.max(ownCount, this.#byTerm.get(variant).size));
        fits.get(variant).forEach((fit, slot) => {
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

  /** A tool keeps the best of its matches, so that its examples do not dilute its name and description. */
  #raiseByExamples(strengths: Float64Array, query: ReadonlyMap<string, number>): void {
    this.#strengths(query, this.#byTermWithExamples).forEach((strength, slot) => {
      strengths[slot] = Math.max(strengths[slot]!, WEIGHT_WITH_EXAMPLES * strength);
    });
    const worths = [...query].map(
      ([term, weight]) => [term, weight * this.#rarity(this.#byTerm.get(term).size)] as const,
    );
    this.#nearestExamples.raise(strengths, worths);
  }

  /** By slot, how much of each tool's name the terms or their synonyms spell out. */
  #nameShares(terms: readonly string[]): Float64Array {
    const shares = new Float64Array(this.#tools.length);
    for (const term of new Set(terms.flatMap((own) => [own, ...this.#analyzer.synonymsOf(own)]))) {
      this.#byNameTerm.get(term).forEach((share, slot) => (shares[slot]! += share));
    }
    return shares;
  }

  #variantsOf(term: string): Map<string, number> {
    const variants = new Map<string, number>();
    for (const [other, similarity] of this.#lookalikes.of(term)) variants.set(other, LOOKALIKE_WEIGHT * similarity);
    for (const synonym of this.#analyzer.synonymsOf(term)) variants.set(synonym, SYNONYM_WEIGHT);
    return variants.set(term, 1);
  }

  /** BM25's inverse document frequency. */
  #rarity(toolCount: number): number {
    return Math.log((this.#slotByName.size + 1) / (toolCount + 0.5));
  }

  #apply([name, tool]: [string, RegisteredTool | undefined]): void {
    this.#queued.delete(name);
    this.#remove(name);
    if (tool) this.#add(tool);
  }

  #add(tool: RegisteredTool): void {
    const slot = this.#freeSlots.pop() ?? this.#tools.length;
    const frequencies = frequenciesOf(tool, DEFINITION_FIELDS, this.#analyzer);
    const examples = examplesOf(tool).map((example) => [...this.#analyzer.weighQuery(example).keys()]);
    if (examples.length > 0) {
      this.#nearestExamples.add(slot, examples);
      for (const [term, frequency] of frequenciesOf(tool, FIELDS_WITH_EXAMPLES, this.#analyzer)) {
        this.#byTermWithExamples.add(term, slot, fitOf(frequency));
        if (!frequencies.has(term)) frequencies.set(term, 0);
      }
    }
    this.#tools[slot] = tool;
    this.#termsBySlot[slot] = [...frequencies.keys()];
    this.#slotByName.set(tool.name, slot);
    for (const [term, frequency] of frequencies) {
      if (!this.#byTerm.has(term)) this.#lookalikes.add(term);
      this.#byTerm.add(term, slot, fitOf(frequency));
    }
    const nameTerms = this.#analyzer.termsOf(localNameOf(tool));
    for (const term of nameTerms) this.#byNameTerm.add(term, slot, 1 / nameTerms.length);
    this.#names.add(tool);
  }

  #remove(name: string): void {
    const slot = this.#slotByName.get(name);
    if (slot === undefined) return;
    for (const term of this.#termsBySlot[slot]!) {
      this.#byTerm.delete(term, slot);
      this.#byTermWithExamples.delete(term, slot);
      this.#byNameTerm.delete(term, slot);
      if (!this.#byTerm.has(term)) this.#lookalikes.delete(term);
    }
    this.#nearestExamples.delete(slot);
    this.#names.delete(this.#tools[slot]!);
    this.#tools[slot] = undefined;
    this.#termsBySlot[slot] = [];
    this.#slotByName.delete(name);
    this.#freeSlots.push(slot);
  }
}
