import { InMemoryResponseCacheStore } from '@modelcontextprotocol/client';

const MOST_READS = 128;
const LONGEST_READ = 256 * 1024;

/** Where the 2.x client keeps resource reads for their `ttlMs`. */
export class ReadCache extends InMemoryResponseCacheStore {
  readonly #keepsPrivate: boolean;

  /** Over HTTP each request may carry another user's credentials, so only public reads are safe to keep. */
  constructor({ isHttp }: { isHttp: boolean }) {
    super({ maxEntries: MOST_READS });
    this.#keepsPrivate = !isHttp;
  }

  override set(...[key, entry]: Parameters<InMemoryResponseCacheStore['set']>): number {
    const isKept = entry.value.length <= LONGEST_READ && (this.#keepsPrivate || entry.scope === 'public');
    const stamp = super.set(key, entry);
    if (!isKept) this.delete(key);
    return stamp;
  }
}
