import {
  forEachInSlices,
  hashOf,
  KeyedQueue,
  messageOf,
  type RegisteredTool,
  type SearchContext,
  type SearchIndex,
  type SearchOptions,
  type SearchResult,
  type ToolChange,
  truncate,
} from '../../src/plugin/index.js';
import { withTimeLimit } from '../shared/time-limit.js';
import type { Analyzer } from './analyzer.js';
import { KeywordIndex, scoreOf } from './keyword.js';
import { BEST_UNNAMED_SCORE, rank } from './ranking.js';
import { cosinePowers, dot, unitVector, type Vector, VectorCache } from './vectors.js';

/** Well inside the input limit of common embedding models. */
const MAX_EMBEDDED_CHARS = 2000;
/** Vectors are saved this often while embedding, so that a process which exits early keeps its progress. */
const SAVE_EVERY_MS = 10_000;

export interface EmbeddingSettings {
  readonly embed: (texts: string[], signal: AbortSignal) => Promise<readonly ArrayLike<number>[]>;
  readonly model: string;
  readonly weight: number;
  readonly batchSize: number;
  readonly timeout: number;
  readonly background: boolean;
  readonly analyzer: Analyzer | undefined;
}

interface EmbeddedTool {
  readonly tool: RegisteredTool;
  /** Its key in the cache. */
  hash?: string;
  vector?: Vector;
}

export class EmbeddingIndex implements SearchIndex {
  readonly #settings: EmbeddingSettings;
  readonly #context: SearchContext;
  readonly #cache: VectorCache;
  readonly #keywords: KeywordIndex;
  readonly #byServer = new Map<string, Map<string, EmbeddedTool>>();
  /** The length of the last query's vector. Cached vectors of another length are from another model. */
  #dimensions: number | undefined;
  /** The cached result of `cosinePowers`. Any change to the vectors clears it. */
  #powers: Promise<Map<Vector, number>> | undefined;
  /** Runs one fill (the embedding of tools that lack a vector) at a time, so that no text is embedded twice. */
  readonly #fills = new KeyedQueue<'fill'>();
  #isBackgroundFillQueued = false;

  constructor(settings: EmbeddingSettings, context: SearchContext) {
    this.#settings = settings;
    this.#context = context;
    this.#cache = new VectorCache(context, settings.model);
    this.#keywords = new KeywordIndex(settings.analyzer);
  }

  update(change: ToolChange): void {
    this.#keywords.update(change);
    this.#powers = undefined;
    const entries = this.#byServer.get(change.server) ?? new Map<string, EmbeddedTool>();
    for (const { name } of change.removed) entries.delete(name);
    for (const tool of [...change.updated, ...change.added]) entries.set(tool.name, { tool });
    if (entries.size > 0) this.#byServer.set(change.server, entries);
    else this.#byServer.delete(change.server);
    if (this.#settings.background) this.#fillInBackground();
  }

  ready(): Promise<void> {
    return this.#keywords.ready();
  }

  async search(query: string, { limit, server }: SearchOptions & { readonly limit: number }): Promise<SearchResult[]> {
    if (query.trim() === '' || limit < 1 || this.#byServer.size === 0) return [];
    const wanted = await this.#vectorFor(query, server).catch((error: unknown) => {
      this.#warn('this search used keywords alone', error);
    });
    await this.#keywords.ready();
    const matches = this.#keywords.match(query, server);
    if (!wanted) return rank(matches, limit, scoreOf);

    const { weight } = this.#settings;
    const { tools, strengths } = matches;
    const powers = await (this.#powers ??= cosinePowers(this.#vectors()));
    await forEachInSlices(tools.entries(), ([slot, tool]) => {
      const vector = tool && this.#byServer.get(tool.server)?.get(tool.name)?.vector;
      const keyword = scoreOf(strengths[slot]!);
      // A tool that arrived during this search has no vector yet.
      const cosine =
        vector?.length === wanted.length ? Math.max(0, dot(wanted, vector)) ** (powers.get(vector) ?? 1) : keyword;
      strengths[slot] = (1 - weight) * keyword + weight * cosine;
    });
    return rank(matches, limit, (blend) => Math.min(blend, BEST_UNNAMED_SCORE));
  }

  /** Embeds the query, and any tools that lack a vector. With `background`, it gives `undefined` while some do. */
  async #vectorFor(query: string, server: string | undefined): Promise<Vector | undefined> {
    const isPending = (): boolean => this.#settings.background && this.#incompleteServers(server).length > 0;
    if (isPending()) return this.#fillInBackground();
    const [numbers] = await this.#embed([truncate(query, MAX_EMBEDDED_CHARS)]);
    const wanted = unitVector(numbers!);
    this.#dimensions = wanted.length;
    if (isPending()) return this.#fillInBackground();
    if (!this.#settings.background) await this.#fills.run('fill', () => this.#fillAll(server));
    return wanted;
  }

  /** A fill that fails is tried again at the next change or search. */
  #fillInBackground(): undefined {
    if (this.#isBackgroundFillQueued) return;
    this.#isBackgroundFillQueued = true;
    this.#fills
      .run('fill', async () => {
        this.#isBackgroundFillQueued = false;
        await this.#fillAll(undefined);
      })
      .catch((error: unknown) => this.#warn('searches use keywords alone for now', error));
  }

  #lacksVector = ({ vector }: EmbeddedTool): boolean =>
    !vector || vector.length !== (this.#dimensions ?? vector.length);

  #vectors(): Vector[] {
    const entries = [...this.#byServer.values()].flatMap((ofServer) => [...ofServer.values()]);
    return entries.filter((entry) => !this.#lacksVector(entry)).map(({ vector }) => vector!);
  }

  #incompleteServers(only: string | undefined): string[] {
    return [...this.#byServer]
      .filter(([server, entries]) => (only ?? server) === server && [...entries.values()].some(this.#lacksVector))
      .map(([server]) => server);
  }

  async #fillAll(only: string | undefined): Promise<void> {
    for (const server of this.#incompleteServers(only)) {
      this.#context.signal.throwIfAborted();
      await this.#fill(server, [...(this.#byServer.get(server)?.values() ?? [])]);
      this.#powers = undefined;
    }
  }

  async #fill(server: string, entries: readonly EmbeddedTool[]): Promise<void> {
    const cached = await this.#cache.load(server);
    await forEachInSlices(entries.filter(this.#lacksVector), (entry) => {
      entry.vector = cached.get((entry.hash ??= hashOf(textOf(entry.tool))));
    });
    const missing = entries.filter(this.#lacksVector);
    const { batchSize } = this.#settings;
    let savedAt = performance.now();
    for (let start = 0; start < missing.length; start += batchSize) {
      const batch = missing.slice(start, start + batchSize);
      const vectors = await this.#embed(batch.map(({ tool }) => textOf(tool)));
      const dimensions = this.#dimensions ?? vectors[0]!.length;
      if (vectors.some(({ length }) => length !== dimensions)) throw new Error('The vectors differ in length.');
      await forEachInSlices(batch.entries(), ([index, entry]) => (entry.vector = unitVector(vectors[index]!)));
      if (start + batchSize < missing.length && performance.now() - savedAt < SAVE_EVERY_MS) continue;
      await this.#cache.save(server, new Map(entries.flatMap(({ hash, vector }) => (vector ? [[hash!, vector]] : []))));
      savedAt = performance.now();
    }
  }

  async #embed(texts: string[]): Promise<readonly ArrayLike<number>[]> {
    const { embed, timeout } = this.#settings;
    const message = `No vectors came within the timeout, ${timeout} ms.`;
    const limit = { ms: timeout, message, signal: this.#context.signal };
    const vectors = await withTimeLimit(limit, (signal) => embed(texts, signal));
    if (vectors?.length !== texts.length) throw new Error('"embed" must give a list with one vector for each text.');
    return vectors;
  }

  #warn(consequence: string, error: unknown): void {
    const { logger, signal } = this.#context;
    if (!signal.aborted) logger.warn(`Embedding failed, so ${consequence}: ${messageOf(error)}`);
  }
}

function textOf({ server, originalName, description }: RegisteredTool): string {
  return truncate(`${server} ${originalName}: ${description ?? ''}`, MAX_EMBEDDED_CHARS);
}
