import { parseExactly, stringifyExactly } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import type { Params, Request } from './request.js';

const MAX_CACHED_READS = 128;
const MAX_JSON_LENGTH = 256 * 1024;
const MAX_TTL_MS = 24 * 60 * 60_000;

/** Reads are kept by URI, and any other param may change the result. */
const hasOnlyUri = (params: Params = {}): boolean => Object.keys(params).length === 1;

/** Caches the results of `resources/read` for their `ttlMs`. */
export class ReadCache {
  readonly #reads = new Map<unknown, { json: string; expiresAt: number; isExact: boolean }>();
  #changes = 0;

  constructor(private readonly keepsPrivate: boolean) {}

  get({ params, caller }: Request): Promise<unknown> | undefined {
    const read = hasOnlyUri(params) ? this.#reads.get(params?.uri) : undefined;
    if (!read || read.expiresAt <= Date.now() || read.isExact !== Boolean(caller?.wantsBigIntegers)) return undefined;
    return Promise.resolve(read.isExact ? parseExactly(read.json) : JSON.parse(read.json));
  }

  /** Returns the function that caches this request's result, unless a resource changes while it is pending. */
  writerFor({ params, caller }: Request): (result: unknown) => void {
    const changes = this.#changes;
    return (result) => {
      const { ttlMs, cacheScope } = isRecord(result) ? result : {};
      const mayKeep = changes === this.#changes && hasOnlyUri(params) && (this.keepsPrivate || cacheScope === 'public');
      const json = mayKeep && typeof ttlMs === 'number' && ttlMs > 0 ? stringifyExactly(result) : undefined;
      this.#reads.delete(params?.uri);
      if (json === undefined || json.length > MAX_JSON_LENGTH) return;
      const expiresAt = Date.now() + Math.min(ttlMs as number, MAX_TTL_MS);
      this.#reads.set(params?.uri, { json, expiresAt, isExact: Boolean(caller?.wantsBigIntegers) });
      if (this.#reads.size > MAX_CACHED_READS) this.#reads.delete(this.#reads.keys().next().value);
    };
  }

  /** Drops the reads of `uri` and of each URI that is a prefix of it. With no `uri`, drops all. */
  forget(uri?: string): void {
    this.#changes++;
    for (const read of this.#reads.keys()) if (uri?.startsWith(String(read)) ?? true) this.#reads.delete(read);
  }
}
