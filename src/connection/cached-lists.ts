import { ignore, settledWithin } from '../support/async/waiting.js';
import type { Catalogue } from './catalogue.js';
import type { CatalogueCache, StoredCatalogue } from './catalogue-cache.js';
import type { ListName } from './definitions.js';
import type { Lifecycle } from './lifecycle.js';

/** A slow or absent store delays a start or a close by no more than this. */
const STORE_WAIT_MS = 2000;

interface CachedConnection {
  readonly cache?: CatalogueCache;
  readonly catalogue: Catalogue;
  readonly lifecycle: Lifecycle;
  readonly isLazy: boolean;
  readonly isListed: boolean;
}

/** Fills a connection's catalogue from its cache, and follows what other processes store there. */
export class CachedLists {
  /** Whether the lists were cached by a client with other capabilities. Such lists are only used to route calls. */
  areProvisional = false;
  #reading: Promise<void> | undefined;

  constructor(
    private readonly connection: CachedConnection,
    private readonly closing: AbortSignal,
    private readonly onAdopt: (stored: StoredCatalogue) => void,
  ) {
    connection.cache?.watch(() => void this.#follow(), closing).catch(ignore);
  }

  /**
   * Takes the catalogue from the cache, if it is there. One that a client with other capabilities stored is
   * provisional, unless `trustsOtherClients`.
   */
  read({ trustsOtherClients = false } = {}): Promise<void> {
    const { connection } = this;
    const read = async (): Promise<void> => {
      const own = await connection.cache?.load();
      const stored = own ?? (connection.isListed ? undefined : await connection.cache?.loadOtherClients());
      if (own || !connection.isListed) await this.#apply(stored, !own && !trustsOtherClients);
    };
    return (this.#reading ??= settledWithin(read(), STORE_WAIT_MS));
  }

  /** The tools and prompts in the cache. The store is not read a second time after `read`. */
  async peek(): Promise<Record<'tools' | 'prompts', readonly unknown[]> | undefined> {
    const { connection } = this;
    await this.#reading;
    const stored = this.#reading ? undefined : await connection.cache?.load();
    if (!stored && !connection.isListed) return undefined;
    const itemsOf = (name: ListName): readonly unknown[] =>
      stored?.lists[name].items ?? [...connection.catalogue.list(name).items.values()];
    return { tools: itemsOf('tools'), prompts: itemsOf('prompts') };
  }

  /** Resolves once all that was saved is in the store, or after `STORE_WAIT_MS`. */
  flush(): Promise<void> | undefined {
    const { cache } = this.connection;
    return cache && settledWithin(cache.written, STORE_WAIT_MS);
  }

  /** Another process may have changed the stored catalogue. A server that is neither lazy nor listed ignores it. */
  async #follow(): Promise<void> {
    const { cache, isListed, isLazy } = this.connection;
    if (isListed || isLazy) await this.#apply(await cache?.load(), false);
  }

  /** If a stored catalogue differs, a running server is listed again. A server that is not running adopts it. */
  async #apply(stored: StoredCatalogue | undefined, isProvisional: boolean): Promise<void> {
    const { catalogue, lifecycle } = this.connection;
    const compared = stored && (await catalogue.compare(stored));
    if (!compared || this.closing.aborted) return;
    const { state } = lifecycle;
    if (state === 'ready') {
      for (const kind of compared.differences) catalogue.announce(kind, 'store');
    } else if (state !== 'connecting') {
      this.onAdopt(stored);
      this.areProvisional = isProvisional;
      compared.adopt();
    }
  }
}
