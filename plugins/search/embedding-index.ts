import {
  forEachInSlices,
  hashOf,
  KeyedQueue,
  localNameOf,
  messageOf,
  type RegisteredTool,
  type SearchContext,
  type SearchIndex,
  type SearchOptions,
  type SearchResult,
  type ToolChange,
  truncate,
} from '../../src/plugin/index.js';
import type { Analyzer } from './analyzer.js';
import type { Embedder, ServerVectors } from './embedder.js';
import { examplesOf } from './examples.js';
import { KeywordIndex, scoreOf } from './keyword.js';
import { BEST_UNNAMED_SCORE, rank } from './ranking.js';
import { cosinePowers, dot, type Vector, withExamples } from './vectors.js';

/** Well inside the input limit of common embedding models. */
const MAX_EMBEDDED_CHARS = 2000;

export interface EmbeddingSettings {
  readonly weight: number;
  readonly background: boolean;
  readonly analyzer: Analyzer | undefined;
}

interface EmbeddedTool {
  readonly tool: RegisteredTool;
  /** The hashes of its texts: its own, and then its examples. */
  hashes?: readonly string[];
  /** One for each hash, except those of texts that the model refuses. */
  vectors?: readonly Vector[];
  /** When the first of the refused texts may be sent again. */
  retryAt?: number;
  /** What a query is compared with. */
  combined?: Vector;
}

interface EmbeddedServer {
  readonly entries: Map<string, EmbeddedTool>;
  readonly shared: ServerVectors;
}

export class EmbeddingIndex implements SearchIndex {
  readonly #settings: EmbeddingSettings;
  readonly #context: SearchContext;
  readonly #embedder: Embedder;
  readonly #keywords: KeywordIndex;
  readonly #byServer = new Map<string, EmbeddedServer>();
  /** The cached result of `cosinePowers`. Any change to the vectors clears it. */
  #powers: Promise<Map<Vector, number>> | undefined;
  /** Runs one fill (the embedding of tools that lack a vector) at a time. */
  readonly #fills = new KeyedQueue<'fill'>();
  #isBackgroundFillQueued = false;

  constructor(settings: EmbeddingSettings, context: SearchContext, embedder: Embedder) {
    this.#settings = settings;
    this.#context = context;
    this.#embedder = embedder;
    this.#keywords = new KeywordIndex(settings.analyzer);
  }

  update(change: ToolChange): void {
    this.#keywords.update(change);
    this.#powers = undefined;
    const entries = this.#byServer.get(change.server)?.entries ?? new Map<string, EmbeddedTool>();
    for (const { name } of change.removed) entries.delete(name);
    for (const tool of [...change.updated, ...change.added]) entries.set(tool.name, { tool });
    const shared = this.#embedder.vectorsOf(change.server);
    if (entries.size > 0) this.#byServer.set(change.server, { entries, shared });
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
    const powers = await (this.#powers ??= cosinePowers(this.#ownVectors()));
    await forEachInSlices(tools.entries(), ([slot, tool]) => {
      const entry = tool && this.#byServer.get(tool.server)?.entries.get(tool.name);
      const keyword = scoreOf(strengths[slot]!);
      // A tool has no vector if it arrived during this search, or if the model refuses its text.
      const cosine =
        entry?.combined?.length === wanted.length
          ? Math.max(0, dot(wanted, entry.combined)) ** (powers.get(entry.vectors![0]!) ?? 1)
          : keyword;
      strengths[slot] = (1 - weight) * keyword + weight * cosine;
    });
    return rank(matches, limit, (blend) => Math.min(blend, BEST_UNNAMED_SCORE));
  }

  /** Embeds the query, and any tools that lack a vector. With `background`, it gives `undefined` while some do. */
  async #vectorFor(query: string, server: string | undefined): Promise<Vector | undefined> {
    const isPending = (): boolean =>
      this.#settings.background && this.#incompleteServers(server, this.#lacksVector).length > 0;
    for (const embedded of this.#incompleteServers(server)) await this.#takeVectors(embedded);
    if (isPending()) return this.#fillInBackground();
    const wanted = await this.#embedder.embedQuery(truncate(query, MAX_EMBEDDED_CHARS));
    if (isPending()) return this.#fillInBackground();
    if (!this.#settings.background) await this.#fills.run('fill', () => this.#fillAll(server));
    else if (this.#incompleteServers(server).length > 0) this.#fillInBackground();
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

  #lacksVector = ({ vectors }: EmbeddedTool): boolean => !vectors?.every(this.#embedder.isUsable);

  #needsFill = (entry: EmbeddedTool): boolean => this.#lacksVector(entry) || entry.retryAt! <= Date.now();

  #ownVectors(): Vector[] {
    const all = [...this.#byServer.values()].flatMap(({ entries }) => [...entries.values()]);
    return all.filter((entry) => !this.#lacksVector(entry)).flatMap(({ vectors }) => vectors!.slice(0, 1));
  }

  #incompleteServers(only: string | undefined, isIncomplete = this.#needsFill): EmbeddedServer[] {
    return [...this.#byServer.values()].filter(
      ({ entries, shared: { server } }) => (only ?? server) === server && [...entries.values()].some(isIncomplete),
    );
  }

  async #fillAll(only: string | undefined): Promise<void> {
    for (const embedded of this.#incompleteServers(only)) {
      this.#context.signal.throwIfAborted();
      const texts = new Map<string, string>();
      await forEachInSlices(embedded.entries.values(), (entry) => {
        for (const [index, text] of textsOf(entry.tool).entries()) texts.set(hashesOf(entry)[index]!, text);
      });
      await this.#embedder.fill(embedded.shared, texts);
      await this.#takeVectors(embedded);
    }
  }

  /** Gives each tool its vectors if they are all in memory, where another index may have put them. */
  async #takeVectors({ entries, shared }: EmbeddedServer): Promise<void> {
    await forEachInSlices([...entries.values()].filter(this.#needsFill), (entry) => {
      const accepted = hashesOf(entry).filter((hash) => !shared.refused.has(hash));
      const vectors = accepted.map((hash) => shared.byHash.get(hash));
      if (!vectors.every(this.#embedder.isUsable)) return;
      entry.vectors = vectors;
      entry.retryAt = Math.min(...hashesOf(entry).map((hash) => shared.refused.get(hash) ?? Infinity));
      entry.combined = vectors[0] && withExamples(vectors[0], vectors.slice(1));
      this.#powers = undefined;
    });
  }

  #warn(consequence: string, error: unknown): void {
    const { logger, signal } = this.#context;
    if (!signal.aborted) logger.warn(`Embedding failed, so ${consequence}: ${messageOf(error)}`);
  }
}

function textsOf(tool: RegisteredTool): string[] {
  const own = truncate(`${tool.server} ${localNameOf(tool)}: ${tool.description ?? ''}`, MAX_EMBEDDED_CHARS);
  return [own, ...examplesOf(tool)];
}

const hashesOf = (entry: EmbeddedTool): readonly string[] => (entry.hashes ??= textsOf(entry.tool).map(hashOf));
