import type { Logger } from 'winston';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import type { RegisteredTool, ToolChange } from '../../src/contracts/events.js';
import type { SearchIndex, SearchOptions, SearchPlugin, SearchResult } from '../../src/contracts/search.js';
import type { StorePlugin } from '../../src/contracts/store.js';
import { hashOf } from '../../src/support/json.js';
import { truncate } from '../../src/support/text.js';
import { ignore, LONGEST_TIMER_MS, untilAborted } from '../../src/support/waiting.js';
import { bestFirst, KeywordIndex } from './keyword.js';
import { dot, unitVector, type Vector, VectorCache } from './vectors.js';

/** Well inside the input limit of common embedding models. */
const MOST_EMBEDDED_CHARS = 2000;

export interface EmbeddingSearchOptions {
  /** Gives one vector for each text, in order. */
  readonly embed: (texts: string[]) => readonly ArrayLike<number>[] | Promise<readonly ArrayLike<number>[]>;
  /** Any name for what `embed` computes. Vectors are cached under it, so change it when the model changes. */
  readonly model: string;
  /** The embeddings' share of the score, from 0 to 1. By default, 0.5. */
  readonly weight?: number;
  /** The most texts in one call of `embed`. By default, 64. */
  readonly batchSize?: number;
  /** The longest wait for one call of `embed`, in milliseconds. By default, 30 seconds. */
  readonly timeout?: number;
}

type Settings = Required<EmbeddingSearchOptions>;
type Context = { readonly store: StorePlugin; readonly logger: Logger };

/** Blends the keyword score with the cosine of your own embeddings. When `embed` fails, keywords alone answer. */
export class EmbeddingSearch implements SearchPlugin {
  readonly #settings: Settings;

  constructor({ embed, model, weight = 0.5, batchSize = 64, timeout = 30_000 }: EmbeddingSearchOptions) {
    const need = (isValid: boolean, what: string): void => {
      if (!isValid) throw new PatchbayError('INVALID_CONFIG', `EmbeddingSearch needs ${what}.`);
    };
    need(typeof embed === 'function', '"embed" to be a function from texts to vectors');
    need(typeof model === 'string' && model !== '', '"model" to be a name under which to cache the vectors');
    need(weight >= 0 && weight <= 1, '"weight" to be a number from 0 to 1');
    need(Number.isInteger(batchSize) && batchSize > 0, '"batchSize" to be a positive whole number');
    need(timeout > 0, '"timeout" to be a positive number of milliseconds');
    this.#settings = { embed, model, weight, batchSize, timeout: Math.min(Math.ceil(timeout), LONGEST_TIMER_MS) };
  }

  createIndex(context: Context): SearchIndex {
    return new EmbeddingIndex(this.#settings, context);
  }
}

interface Entry {
  readonly tool: RegisteredTool;
  readonly text: string;
  vector?: Vector;
}

class EmbeddingIndex implements SearchIndex {
  readonly #settings: Settings;
  readonly #logger: Logger;
  readonly #cache: VectorCache;
  readonly #keywords = new KeywordIndex();
  readonly #byServer = new Map<string, Map<string, Entry>>();
  /** Searches take turns to fill in vectors, so that no text is paid for twice. */
  #filling: Promise<void> = Promise.resolve();

  constructor(settings: Settings, context: Context) {
    this.#settings = settings;
    this.#logger = context.logger;
    this.#cache = new VectorCache(context, settings.model);
  }

  update(change: ToolChange): void {
    this.#keywords.update(change);
    const entries = this.#byServer.get(change.server) ?? new Map<string, Entry>();
    for (const { name } of change.removed) entries.delete(name);
    for (const tool of [...change.updated, ...change.added]) {
      const text = truncate(`${tool.server} ${tool.originalName}: ${tool.description ?? ''}`, MOST_EMBEDDED_CHARS);
      entries.set(tool.name, { tool, text });
    }
    if (entries.size > 0) this.#byServer.set(change.server, entries);
    else this.#byServer.delete(change.server);
  }

  async search(query: string, { limit, server }: SearchOptions & { readonly limit: number }): Promise<SearchResult[]> {
    if (query.trim() === '' || this.#byServer.size === 0) return [];
    try {
      const [wanted] = await this.#embed([truncate(query, MOST_EMBEDDED_CHARS)]);
      const filled = this.#filling.then(() => this.#fillAll(wanted!.length, server));
      this.#filling = filled.catch(ignore);
      await filled;
      return bestFirst(this.#blend(query, wanted!, server), query).slice(0, limit);
    } catch (error) {
      this.#logger.warn(`Embedding failed, so this search used keywords alone: ${messageOf(error)}`);
      return this.#keywords.search(query, { limit, server });
    }
  }

  #blend(query: string, wanted: Vector, server: string | undefined): SearchResult[] {
    const { weight } = this.#settings;
    const matches = this.#keywords.search(query, { limit: Infinity, server });
    const keywordScores = new Map(matches.map(({ tool, score }) => [tool, score]));
    return this.#servers(server)
      .flatMap(([, entries]) => entries)
      .map(({ tool, vector }) => {
        const keyword = keywordScores.get(tool) ?? 0;
        // A tool that the query names stays first. One that arrived during this search has no vector yet.
        if (keyword === 1 || vector?.length !== wanted.length) return { tool, score: keyword };
        const cosine = Math.min(1, Math.max(0, dot(wanted, vector)));
        return { tool, score: (1 - weight) * keyword + weight * cosine };
      })
      .filter(({ score }) => score > 0);
  }

  #servers(only: string | undefined): [server: string, Entry[]][] {
    return [...this.#byServer]
      .filter(([server]) => only === undefined || server === only)
      .map(([server, entries]) => [server, [...entries.values()]]);
  }

  async #fillAll(dimensions: number, only: string | undefined): Promise<void> {
    const isMissing = ({ vector }: Entry): boolean => vector?.length !== dimensions;
    for (const [server, entries] of this.#servers(only)) {
      if (!entries.some(isMissing)) continue;
      const cached = await this.#cache.load(server);
      for (const entry of entries.filter(isMissing)) entry.vector = cached.get(hashOf(entry.text));
      const missing = entries.filter(isMissing);
      if (missing.length === 0) continue;
      await this.#fill(missing, dimensions);
      await this.#cache.save(
        server,
        entries.map(({ text, vector }) => [hashOf(text), vector!]),
      );
    }
  }

  async #fill(entries: readonly Entry[], dimensions: number): Promise<void> {
    const { batchSize } = this.#settings;
    for (let start = 0; start < entries.length; start += batchSize) {
      const batch = entries.slice(start, start + batchSize);
      const vectors = await this.#embed(batch.map(({ text }) => text));
      if (vectors.some(({ length }) => length !== dimensions)) throw new Error('The vectors differ in length.');
      batch.forEach((entry, index) => (entry.vector = vectors[index]));
    }
  }

  async #embed(texts: string[]): Promise<Vector[]> {
    const { embed, timeout } = this.#settings;
    const vectors = await untilAborted(Promise.resolve(embed(texts)), AbortSignal.timeout(timeout));
    if (vectors?.length !== texts.length) throw new Error('"embed" must give a list with one vector for each text.');
    return vectors.map(unitVector);
  }
}
