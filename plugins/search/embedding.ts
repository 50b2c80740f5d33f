import {
  checkOptions,
  type Rules,
  rules,
  type SearchContext,
  type SearchIndex,
  type SearchPlugin,
} from '../../src/plugin/index.js';
import { refuseConfig } from '../shared/errors.js';
import { Analyzer } from './analyzer.js';
import { Embedder, type EmbedderSettings } from './embedder.js';
import { EmbeddingIndex, type EmbeddingSettings } from './embedding-index.js';
import { KEYWORD_RULES, type KeywordSearchOptions } from './vocabulary.js';

export interface EmbeddingSearchOptions extends KeywordSearchOptions {
  /** Gives one vector for each text, in order. */
  readonly embed: (texts: string[]) => readonly ArrayLike<number>[] | Promise<readonly ArrayLike<number>[]>;
  /** The name under which vectors are cached. Change it when the model changes. */
  readonly model: string;
  /** The embeddings' share of the score, from 0 to 1. By default, 0.5. */
  readonly weight?: number;
  /** The maximum number of texts in one call of `embed`. By default, 64. */
  readonly batchSize?: number;
  /** The longest wait for one call of `embed`, in milliseconds. By default, 30 seconds. */
  readonly timeout?: number;
  /** Embeds tools as they are listed. A search does not wait for that: it uses keywords until the vectors are there. */
  readonly background?: boolean;
}

export interface EmbeddingEndpointOptions extends Omit<EmbeddingSearchOptions, 'embed' | 'model'> {
  /** An endpoint with OpenAI's embeddings API, such as `http://localhost:11434/v1` for Ollama. */
  readonly url: string | URL;
  /** The model's name at that endpoint. Vectors are cached under it. */
  readonly model: string;
  /** Sent as a bearer token. */
  readonly apiKey?: string;
}

const EMBEDDING_RULES: Rules<EmbeddingSearchOptions & EmbeddingEndpointOptions> = {
  ...KEYWORD_RULES,
  embed: rules.function,
  url: rules.custom('text or a URL', (value) => typeof value === 'string' || value instanceof URL),
  apiKey: rules.text,
  model: rules.required(
    rules.custom('a name under which to cache the vectors', (value) => typeof value === 'string' && value !== ''),
  ),
  weight: rules.custom('a number from 0 to 1', (value) => typeof value === 'number' && value >= 0 && value <= 1),
  batchSize: rules.count,
  timeout: rules.duration,
  background: rules.boolean,
};

/** Blends the keyword score with the cosine of embeddings. When embedding fails, keywords alone answer. */
export class EmbeddingSearch implements SearchPlugin {
  readonly eager: boolean;
  readonly #settings: EmbeddingSettings & EmbedderSettings;
  /** One for each manager, which is known by its signal, so that tenants share no vectors. */
  readonly #embedders = new WeakMap<AbortSignal, Embedder>();

  constructor(options: EmbeddingSearchOptions | EmbeddingEndpointOptions) {
    checkOptions('EmbeddingSearch', options, EMBEDDING_RULES);
    const { model, weight = 0.5, batchSize = 64, timeout = 30_000, background = false } = options;
    const embed = embedFunctionOf(options);
    const analyzer = Analyzer.custom(options);
    this.eager = background;
    this.#settings = { embed, model, weight, batchSize, timeout, background, analyzer };
  }

  createIndex(context: SearchContext): SearchIndex {
    const embedder = this.#embedders.get(context.signal) ?? new Embedder(this.#settings, context);
    this.#embedders.set(context.signal, embedder);
    return new EmbeddingIndex(this.#settings, context, embedder);
  }
}

function embedFunctionOf(
  options: Partial<EmbeddingSearchOptions & EmbeddingEndpointOptions>,
): EmbedderSettings['embed'] {
  const { embed, url, model = '', apiKey } = options;
  if (embed && url === undefined) return async (texts) => embed(texts);
  if (embed || url === undefined) refuseConfig('EmbeddingSearch needs one of "embed" and "url".');
  const isHttp = /^https?:$/.test(URL.parse(String(url))?.protocol ?? '');
  if (!isHttp) refuseConfig('EmbeddingSearch needs "url" to start with http:// or https://.');
  return async (texts, signal) => {
    const { requestEmbeddings } = await import('./endpoint.js');
    return requestEmbeddings({ url, model, apiKey }, texts, signal);
  };
}
