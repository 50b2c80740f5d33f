import { forEachInSlices, KeyedQueue, messageOf, quoted, type SearchContext } from '../../src/plugin/index.js';
import { withTimeLimit } from '../shared/time-limit.js';
import { Batcher, REFUSAL_MS } from './batcher.js';
import { VectorCache } from './vector-cache.js';
import { unitVector, type Vector } from './vectors.js';

/** Vectors are saved this often while embedding, so that a process which exits early keeps its progress. */
const SAVE_EVERY_MS = 10_000;
/**
 * An index may hold only some of a server's tools, so it cannot tell which vectors are of no more use. This many are
 * kept beyond what the largest index needs, and those that were wanted longest ago go first.
 */
const MAX_SPARE_VECTORS = 2000;

export interface EmbedderSettings {
  readonly embed: (texts: string[], signal: AbortSignal) => Promise<readonly ArrayLike<number>[]>;
  readonly model: string;
  readonly batchSize: number;
  readonly timeout: number;
}

export interface ServerVectors {
  readonly server: string;
  /** By the hash of the text, in the order in which they were last wanted. */
  byHash: Map<string, Vector>;
  /** For the hash of each text that the model refused, the time from which it may be sent again. */
  readonly refused: Map<string, number>;
  mostWanted: number;
}

/** Embeds texts for all the indexes of one manager, its own and its toolsets', so that no text is embedded twice. */
export class Embedder {
  readonly #cache: VectorCache;
  readonly #batcher: Batcher;
  /** A server's vectors stay in memory only while some index holds them. */
  readonly #byServer = new Map<string, WeakRef<ServerVectors>>();
  readonly #fills = new KeyedQueue();
  /** The length of the last query's vector. Cached vectors of another length are from another model. */
  #dimensions: number | undefined;

  constructor(
    private readonly settings: EmbedderSettings,
    private readonly context: SearchContext,
  ) {
    this.#cache = new VectorCache(context, settings.model);
    this.#batcher = new Batcher((texts) => this.#embed(texts), settings.batchSize);
  }

  isUsable = (vector: Vector | undefined): vector is Vector =>
    vector !== undefined && vector.length === (this.#dimensions ?? vector.length);

  async embedQuery(query: string): Promise<Vector> {
    const [numbers] = await this.#embed([query]);
    const vector = unitVector(numbers!);
    this.#dimensions = vector.length;
    return vector;
  }

  vectorsOf(server: string): ServerVectors {
    const vectors = this.#byServer.get(server)?.deref() ?? {
      server,
      byHash: new Map(),
      refused: new Map(),
      mostWanted: 0,
    };
    this.#byServer.set(server, new WeakRef(vectors));
    return vectors;
  }

  /** Gives each of the texts, which are by their hashes, a vector from the store or else from the model. */
  fill(vectors: ServerVectors, texts: ReadonlyMap<string, string>): Promise<void> {
    return this.#fills.run(vectors.server, async () => {
      const retryAt = (hash: string): number => vectors.refused.get(hash) ?? 0;
      // Texts that were refused go last, so that they do not use up the refusals of every fill.
      const missing = (): [string, string][] =>
        [...texts]
          .filter(([hash]) => !this.isUsable(vectors.byHash.get(hash)) && retryAt(hash) <= Date.now())
          .sort(([a], [b]) => retryAt(a) - retryAt(b));
      if (missing().length === 0) return;
      await this.#load(vectors, texts);
      await this.#embedAndSave(vectors, missing());
    });
  }

  /** Adds the stored vectors, and makes room for the wanted ones. */
  async #load(vectors: ServerVectors, wanted: ReadonlyMap<string, string>): Promise<void> {
    const stored = await this.#cache.load(vectors.server);
    const all = [...new Map([...stored, ...vectors.byHash])];
    vectors.mostWanted = Math.max(vectors.mostWanted, wanted.size);
    // What is stored may be for a larger index than this process has made so far.
    const room = Math.max(stored.size, vectors.mostWanted + MAX_SPARE_VECTORS) - wanted.size;
    const others = all.filter(([hash]) => !wanted.has(hash)).slice(-room);
    vectors.byHash = new Map([...others, ...all.filter(([hash]) => wanted.has(hash))]);
  }

  async #embedAndSave({ server, byHash, refused }: ServerVectors, missing: readonly [string, string][]): Promise<void> {
    let savedAt = performance.now();
    let done = 0;
    let saved = 0;
    const refusals: [hash: string, text: string, reason: string][] = [];
    const save = async (): Promise<void> => {
      if (done > saved) await this.#cache.save(server, byHash);
      [saved, savedAt] = [done, performance.now()];
    };
    for await (const outcome of this.#batcher.embed(missing.map(([, text]) => text))) {
      if ('refusal' in outcome) {
        refusals.push([...missing[done++]!, messageOf(outcome.refusal)]);
      } else {
        const { vectors } = outcome;
        const dimensions = this.#dimensions ?? vectors[0]!.length;
        if (vectors.some(({ length }) => length !== dimensions)) throw new Error('The vectors differ in length.');
        await forEachInSlices(vectors, (vector) => {
          const [hash] = missing[done++]!;
          byHash.set(hash, unitVector(vector));
          refused.delete(hash);
        });
      }
      if (performance.now() - savedAt >= SAVE_EVERY_MS) await save();
    }
    await save();
    const { logger } = this.context;
    for (const [hash, text, reason] of refusals) {
      if (!refused.has(hash))
        logger.warn(`The embedding model refuses ${quoted(text)}, so only its keywords count: ${reason}`);
      refused.set(hash, Date.now() + REFUSAL_MS);
    }
    const left = missing.length - done;
    if (left > 0) logger.warn(`The embedding model refuses many requests, so ${left} texts wait for the next search.`);
  }

  async #embed(texts: string[]): Promise<readonly ArrayLike<number>[]> {
    const { embed, timeout } = this.settings;
    const message = `No vectors came within the timeout, ${timeout} ms.`;
    const limit = { ms: timeout, message, signal: this.context.signal };
    const vectors = await withTimeLimit(limit, (signal) => embed(texts, signal));
    if (vectors?.length !== texts.length) throw new Error('"embed" must give a list with one vector for each text.');
    return vectors;
  }
}
